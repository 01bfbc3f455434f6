package cpu

import (
	"runtime"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/millrace-hpc/millrace/sparse"
)

// A team is the threads of one job. Each takes tiles of its own while there are any, and
// then helps with the parts of the others' layers. So one row keeps several cores at work,
// and so does the last tile of a large job.
//
// Members wait by polling, since waking a thread takes as long as a part does.
type team[T sparse.Float] struct {
	members []member[T]
	// working counts the members that may hold tiles.
	working atomic.Int32
}

// A member is one thread's place in a team.
type member[T sparse.Float] struct {
	team *team[T]
	// offered is the latest product with which the member would take help.
	offered atomic.Pointer[task[T]]

	// The rest is the member's own.
	alone operands[T]
	work  *workspace[T]
	_     [64]byte // keeps the next member out of the cache line
}

// A task is one tile on its way through one layer's parts.
type task[T sparse.Float] struct {
	operands[T]
	parts         []part[T]
	claimed, done atomic.Int32  // parts
	live          atomic.Uint32 // a laneSet
}

func newTeam[T sparse.Float](size int) *team[T] {
	t := &team[T]{members: make([]member[T], size)}
	for i := range t.members {
		t.members[i].team = t
	}
	return t
}

// idle returns how many members have no tiles of their own, and so could help.
func (t *team[T]) idle() int { return len(t.members) - int(t.working.Load()) }

// multiply computes a layer's parts, and returns the lanes that are not all zero.
// If they are shared, it takes any help that comes. Otherwise it takes them in order.
func (m *member[T]) multiply(parts []part[T], shared bool, o operands[T]) laneSet {
	if !shared || len(parts) == 1 || len(m.team.members) == 1 {
		m.alone = o
		return m.compute(parts, &m.alone)
	}
	p := &task[T]{operands: o, parts: parts}
	m.offered.Store(p)
	for p.open() {
		m.claim(p)
	}
	for since := time.Now(); int(p.done.Load()) < len(parts); {
		yield(since)
	}
	return laneSet(p.live.Load())
}

// help computes parts for the other members, until they have finished or the
// thread is wanted elsewhere. It returns the time that it spent computing.
func (m *member[T]) help(wanted func() bool) (spent time.Duration) {
	for since := time.Now(); m.team.working.Load() > 0 && !wanted(); {
		if p := m.team.openProduct(); p != nil {
			start := time.Now()
			m.claim(p)
			since = time.Now()
			spent += since.Sub(start)
		} else {
			yield(since)
		}
	}
	return spent
}

// openProduct looks for a moment for a product with parts to claim, and returns nil if there is none.
func (t *team[T]) openProduct() *task[T] {
	// Yielding takes a lock that all threads share, so there are many looks between yields.
	const looks = 1024
	for range 1 + looks/len(t.members) {
		for i := range t.members {
			if p := t.members[i].offered.Load(); p != nil && p.open() {
				return p
			}
		}
	}
	return nil
}

// yield lets other goroutines run, in a wait that began at since. Once that is long it lets other
// threads run too, since the member that is waited for may be on this very core. To do so
// sooner would hand a whole time slice to any other program.
func yield(since time.Time) {
	runtime.Gosched()
	if time.Since(since) > 50*time.Microsecond {
		_, _, _ = unix.Syscall(unix.SYS_SCHED_YIELD, 0, 0, 0)
	}
}

func (p *task[T]) open() bool { return int(p.claimed.Load()) < len(p.parts) }

// claim computes the next part of a product, unless another member has taken the last.
func (m *member[T]) claim(p *task[T]) {
	if i := int(p.claimed.Add(1)) - 1; i < len(p.parts) {
		defer p.done.Add(1) // even after a panic, which fails the job
		p.live.Or(uint32(m.compute(p.parts[i:i+1], &p.operands)))
	}
}

func (m *member[T]) compute(parts []part[T], o *operands[T]) (live laneSet) {
	clear(m.work.live[:])
	for _, part := range parts {
		part.multiply(o, o.dst[slotAt[T](part.first-o.first)-lanes[T]():], m.work)
	}
	for lane, x := range m.work.live[:o.span] {
		if x != 0 {
			live |= 1 << lane
		}
	}
	return live
}
