package progress

import (
	"math"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/millrace-hpc/millrace/internal/libmpi"
)

// Origins holds the origin buffers of a window's one-sided calls, which are the local ones. Such a
// call has no request, so its buffers are MPI's until a flush, an unlock or a fence. The methods
// are safe for concurrent use.
type Origins struct {
	mu       sync.Mutex    // guards byTarget and changes to started, and is never held in MPI
	started  atomic.Uint64 // calls so far
	byTarget []*backlog    // nil until the first call to that rank
	// doorbells has the place of each target's, in elements; see [Exposure]. It is nil if they have none.
	doorbells []int
}

// A backlog is the calls to one target that are not known to be complete, oldest first.
type backlog struct {
	calls  []remoteCall
	pinner runtime.Pinner
	rungAt time.Duration // when the target's doorbell was last rung
}

type remoteCall struct {
	number         uint64 // how many calls had started before it
	origin, result []byte
	shield         shield
}

// allOrigins keeps the buffers of a window alive, even if the program drops it.
var allOrigins sync.Map // *Origins to nothing

// NewOrigins returns an empty set for a window of so many ranks. It lasts until Close.
func NewOrigins(ranks int, doorbells []int) *Origins {
	o := &Origins{byTarget: make([]*backlog, ranks), doorbells: doorbells}
	allOrigins.Store(o, nil)
	return o
}

// Close forgets the set. Every call must be complete.
func (o *Origins) Close() { allOrigins.Delete(o) }

// Start makes a one-sided call, and keeps its buffers until it is complete. It changes call,
// which can't be used again.
func (o *Origins) Start(call *libmpi.Remote) (err error) {
	kept := remoteCall{origin: call.Origin.Bytes, result: call.Result}
	sh, result := &kept.shield, libmpi.Buffer{Bytes: call.Result}
	if call.Verb == libmpi.Get {
		err = sh.prepareWrite(&call.Origin, false)
	} else if err = sh.prepareRead(&call.Origin); err == nil {
		err = sh.prepareWrite(&result, false)
	}
	sh.guard.Release() // the caller gives the lengths of both sides, so nothing can be too long
	if call.Result = result.Bytes; err == nil {
		err = call.Start()
	}
	if err != nil {
		sh.end(0)
		return err
	}
	if ring := o.keep(call.Rank, &kept); ring {
		return libmpi.SetByte(call.Window, call.Rank, o.doorbells[call.Rank])
	}
	return nil
}

// keep adds a call to its target's backlog, and reports whether it is time to ring that target's doorbell.
func (o *Origins) keep(rank int, kept *remoteCall) (ring bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	b := o.byTarget[rank]
	if b == nil {
		b = new(backlog)
		o.byTarget[rank] = b
	}
	if o.doorbells != nil && len(b.calls)%callsAReading == 0 {
		if now := clock(); now-b.rungAt > ringEvery {
			b.rungAt, ring = now, true
		}
	}
	kept.number = o.started.Add(1) - 1
	kept.pin(&b.pinner)
	b.calls = append(b.calls, *kept)
	return ring
}

// callsAReading spares most calls of a long run the clock.
const callsAReading = 16

func (c *remoteCall) pin(p *runtime.Pinner) {
	pin(p, c.origin)
	pin(p, c.result)
}

// Complete makes an MPI call that completes the one-sided calls to a rank, and gives back their buffers.
func (o *Origins) Complete(window libmpi.Handle, rank int, call func(window libmpi.Handle, rank int) error) error {
	return o.complete(o.byTarget[rank:rank+1], func() error { return call(window, rank) })
}

// CompleteAll is Complete for the calls to every rank.
func (o *Origins) CompleteAll(window libmpi.Handle, call func(window libmpi.Handle) error) error {
	return o.complete(o.byTarget, func() error { return call(window) })
}

// complete gives back only the buffers of calls that started before it did. MPI
// may not have completed one that another goroutine started meanwhile.
func (o *Origins) complete(targets []*backlog, call func() error) error {
	before := o.started.Load()
	if err := call(); err != nil {
		return err
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, b := range targets {
		if b != nil {
			b.endBefore(before)
		}
	}
	return nil
}

func (b *backlog) endBefore(number uint64) {
	n := 0
	for ; n < len(b.calls) && b.calls[n].number < number; n++ {
		b.calls[n].shield.end(math.MaxInt)
	}
	b.calls = slices.Delete(b.calls, 0, n)
	if len(b.calls) == 0 {
		b.pinner.Unpin()
	} else if n > 0 { // a Pinner can only unpin everything, so the remaining calls move to a new one
		var rest runtime.Pinner
		for i := range b.calls {
			b.calls[i].pin(&rest)
		}
		b.pinner.Unpin()
		b.pinner = rest
	}
}

// originsUse is [Uses] for one-sided calls.
func originsUse(memory []byte) bool {
	for o := range allOrigins.Range {
		if o.(*Origins).uses(memory) {
			return true
		}
	}
	return false
}

func (o *Origins) uses(memory []byte) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return slices.ContainsFunc(o.byTarget, func(b *backlog) bool {
		return b != nil && slices.ContainsFunc(b.calls, func(c remoteCall) bool {
			return libmpi.Overlap(memory, c.origin) || libmpi.Overlap(memory, c.result)
		})
	})
}
