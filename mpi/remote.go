package mpi

import (
	"errors"
	"math"
	"os"
	"reflect"
	"slices"
	"strings"
	"unsafe"

	"github.com/millrace-hpc/millrace/internal/libmpi"
	"github.com/millrace-hpc/millrace/internal/progress"
	"github.com/millrace-hpc/millrace/mpi/internal/checker"
)

// A RemoteWindow is memory of which each rank has a part, and which the others reach
// with one-sided calls such as [Put] and [Get], on any hosts. For ranks of one
// node that want plain slices of each other's memory, see [Window].
//
// A one-sided call must lie in an epoch: between two calls of [RemoteWindow.Fence],
// or while this rank holds a lock on the target. It only starts the work, which is
// complete after the next fence, flush or unlock. Until then the window owns the
// call's buffers, as a [Request] would.
//
// Any number of goroutines may make one-sided calls and flush at once, and may lock
// different targets. Locks belong to the process, so goroutines that share a target share one
// lock. A call is an [ErrRMASync] while another goroutine is opening or closing its epoch.
type RemoteWindow[T any] struct {
	epochs
	local []T
}

// AllocRemote makes a window in which rank r has lengths[r] elements, or, given one
// length, every rank has that many. It is collective, and all ranks pass the same
// lengths. Under [Main] the elements are zero; under [Init] they are undefined, as in C.
func AllocRemote[T any](c *Comm, lengths ...int) (_ *RemoteWindow[T], err error) {
	const call = "AllocRemote"
	defer rename(call, &err)
	element := bufferOf[T](nil)
	if err := element.check(call); err != nil {
		return nil, err
	}
	if c.isNull() {
		return nil, errNullComm(call)
	}
	if len(lengths) == 1 {
		lengths = slices.Repeat(lengths, c.size)
	}
	if len(lengths) != c.size {
		return nil, refuse(call, ErrCount, "there are %d lengths for %d ranks", len(lengths), c.size)
	}
	if most := math.MaxInt / 2 / c.size / element.unit; slices.Min(lengths) < 0 || slices.Max(lengths) > most {
		return nil, refuse(call, ErrCount, "the lengths %d to %d are not all within 0..%d", slices.Min(lengths), slices.Max(lengths), most)
	}
	w := new(RemoteWindow[T])
	if w.comm, err = c.companion(call); err != nil {
		return nil, err
	}
	w.lengths, w.targets = slices.Clone(lengths), make([]target, c.size)
	w.changed.L = &w.mu
	if err := w.allocate(c, element.unit); err != nil {
		return nil, errors.Join(err, w.comm.Free())
	}
	var doorbells []int
	if c.session.supervised() {
		doorbells = w.lengths
	}
	w.origins, w.exposure = progress.NewOrigins(c.size, doorbells), progress.Expose(w.doorbell)
	return w, nil
}

func (w *RemoteWindow[T]) allocate(c *Comm, unit int) error {
	const call = "AllocRemote"
	n, page := w.lengths[c.rank], os.Getpagesize()
	bytes, hasDoorbell := n*unit, n > 0 && c.session.supervised() // C's ranks would know nothing of one
	if hasDoorbell {
		bytes++
	}
	bytes = (bytes + page - 1) / page * page // MPICH 4.0 misplaces parts that are not a multiple of 16 bytes
	shared := false
	if c.session.supervised() {
		oneNode, err := w.checkWithPeers(bytes)
		if err != nil {
			return err
		}
		shared = oneNode && libmpi.CrashesInSwaps()
	}
	var memory []byte
	if err := c.together(call, &checker.Call{Kind: call, Element: reflect.TypeFor[T](), Count: checker.Uneven}, func() (err error) {
		w.handle, memory, err = libmpi.Allocate(c.handle, bytes, unit, shared)
		return err
	}); err != nil {
		return explainNoWindow(err)
	}
	var err error
	if w.faults, err = libmpi.FaultsOf(w.handle); err != nil {
		return during(call, err)
	}
	if c.session.supervised() {
		w.faults.Swaps = false // the crash is within a node, where Main has made the window shared
	}
	err = libmpi.WhileRunning(func() {
		if n > 0 {
			w.local = unsafe.Slice((*T)(w.mappings.add(memory[:n*unit], sharedRanges())), n)
		}
		if hasDoorbell {
			clear(w.local)
			w.doorbell = &memory[n*unit]
		}
	})
	if err != nil || c.session.matchesC {
		return during(call, err)
	}
	return w.comm.Barrier()
}

// checkWithPeers fails on every rank if they differ on the lengths, or if a host is short of memory.
func (w *epochs) checkWithPeers(bytes int) (oneNode bool, err error) {
	const call = "AllocRemote"
	c := w.comm
	own, err := AllgatherValue(c, w.lengths[c.rank])
	if err != nil {
		return false, err
	}
	node, err := c.SplitNode()
	if err != nil {
		return false, err
	}
	need, err := AllreduceValue(node, bytes, Sum)
	if err = errors.Join(err, node.Free()); err != nil {
		return false, err
	}
	if !slices.Equal(own, w.lengths) {
		err = refuse(call, ErrCount, "the ranks differ on the lengths; if each knows only its own, pass the result of AllgatherValue")
	} else if node.size > 1 {
		err = checkSharedRoom(call, need, sharedRoom())
	}
	return node.size == c.size, c.agree(call, err)
}

func explainNoWindow(err error) error {
	if failure, ok := errors.AsType[*Error](err); ok && failure.Class == ErrWin && strings.HasPrefix(libmpi.Loaded().Version, "Open MPI v4") {
		failure.Text += "; between hosts with no RDMA, Open MPI 4 offers windows to threads only with OMPI_MCA_osc=ucx"
	}
	return err
}

// Local returns this rank's part, which is valid until Free or shutdown. Read or write it only
// while no other rank's call may touch the same elements: between fences, or under a lock on this rank.
func (w *RemoteWindow[T]) Local() []T {
	if w == nil {
		return nil
	}
	return w.local
}

func (w *RemoteWindow[T]) state() *epochs {
	if w == nil {
		return new(epochs)
	}
	return &w.epochs
}

// Fence completes every rank's one-sided calls, and begins the next epoch. It is
// collective, and this rank must hold no lock.
func (w *RemoteWindow[T]) Fence() error { return w.state().nextFence() }

// Lock begins an epoch in which only this rank reaches a rank's part. MPI may
// wait for the lock now, or when the calls that follow have to complete.
func (w *RemoteWindow[T]) Lock(rank int) error { return w.state().lock("Lock", rank, true) }

// LockShared is like [RemoteWindow.Lock], but admits other ranks that lock in this way.
func (w *RemoteWindow[T]) LockShared(rank int) error {
	return w.state().lock("LockShared", rank, false)
}

// Flush completes this rank's calls to a rank that it has locked, and keeps the lock.
func (w *RemoteWindow[T]) Flush(rank int) error { return w.state().flush(rank) }

// Unlock completes this rank's calls to a rank, and ends its Lock or LockShared.
func (w *RemoteWindow[T]) Unlock(rank int) error { return w.state().unlock(rank) }

// LockAll takes a shared lock on every rank. It is not collective.
func (w *RemoteWindow[T]) LockAll() error { return w.state().lockAll() }

// FlushAll is [RemoteWindow.Flush] for every rank that this one has locked.
func (w *RemoteWindow[T]) FlushAll() error { return w.state().flushAll() }

// UnlockAll completes all of this rank's calls, and ends its LockAll.
func (w *RemoteWindow[T]) UnlockAll() error { return w.state().unlockAll() }

// Sync orders this rank's use of Local with other ranks' calls, while it holds a lock.
func (w *RemoteWindow[T]) Sync() error { return w.state().sync() }

// Free releases the window. It is collective, and this rank's calls must be
// complete and its locks released. Local must not be used afterwards; see [Window.Free].
func (w *RemoteWindow[T]) Free() error { return w.state().free() }
