package mpi

import (
	"errors"
	"sync"
	"sync/atomic"

	"github.com/millrace-hpc/millrace/internal/libmpi"
	"github.com/millrace-hpc/millrace/internal/progress"
)

// epochs is a RemoteWindow without its type. It follows MPI's rules of when a
// one-sided call may be made, since a library that finds them broken may crash or hang.
type epochs struct {
	comm       *Comm // a companion
	lengths    []int // of each rank's part, in elements
	targets    []target
	mappings   mappings
	cannotSwap bool // see libmpi.CrashesInSwaps

	// mu is held by a call on the whole window, and for reading by a call on one
	// target. It guards the fields below, but for those that are atomic.
	mu        sync.RWMutex
	handle    libmpi.Handle // zero once freed
	lockedAll bool
	locks     atomic.Int32 // on single targets
	fence     atomic.Int32 // the state of the epoch between fences
}

// The states of the epoch between fences.
const (
	unfenced int32 = iota // there has been no fence, or a lock since
	fenced                // a one-sided call may follow, or a lock
	accessed              // a one-sided call awaits the next fence
)

// A target is one rank's part, as this rank reaches it.
type target struct {
	mu      sync.Mutex // guards the fields below, and is held in MPI
	locked  bool
	origins *progress.Origins // nil until the first call
}

// complete gives back the buffers of the calls to the target.
func (t *target) complete() {
	if t.origins != nil {
		t.origins.End()
	}
}

func (w *epochs) completeAllLocked() {
	for i := range w.targets {
		w.targets[i].complete()
	}
}

// onWindow runs f while no other call on the window does.
func (w *epochs) onWindow(call string, f func() error) error {
	if w.comm == nil {
		return errNullWindow(call)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.handle == 0 {
		return errFreed(call)
	}
	return during(call, f())
}

// onTarget runs f while no other call on a rank's part does.
func (w *epochs) onTarget(call string, rank int, f func(*target) error) error {
	if w.comm == nil {
		return errNullWindow(call)
	}
	w.mu.RLock()
	defer w.mu.RUnlock()
	if w.handle == 0 {
		return errFreed(call)
	}
	if err := w.comm.checkRank(call, ErrRank, "rank", rank); err != nil {
		return err
	}
	t := &w.targets[rank]
	t.mu.Lock()
	defer t.mu.Unlock()
	return during(call, f(t))
}

// collectively is onWindow for a collective, if check passes. That comes first as
// well, so that a rank which is refused does not wait for the others.
func (w *epochs) collectively(call string, check func(call string) error, f func() error) error {
	if err := w.onWindow(call, func() error { return check(call) }); err != nil {
		return err
	}
	return w.comm.together(call, func() error {
		return w.onWindow(call, func() error {
			if err := check(call); err != nil {
				return err
			}
			return f()
		})
	})
}

func (w *epochs) holdsLock() bool { return w.lockedAll || w.locks.Load() > 0 }

func (w *epochs) checkUnlocked(call string) error {
	if w.holdsLock() {
		return refuse(call, ErrRMASync, "this rank still holds a lock on the window")
	}
	return nil
}

func errAwaitsFence(call string) error {
	return refuse(call, ErrRMASync, "one-sided calls since the last Fence await the next")
}

func (w *epochs) checkIdle(call string) error {
	if w.fence.Load() == accessed {
		return errAwaitsFence(call)
	}
	return w.checkUnlocked(call)
}

func (w *epochs) nextFence() error {
	return w.collectively("Fence", w.checkUnlocked, func() error {
		err := libmpi.Fence(w.handle)
		if err == nil {
			w.completeAllLocked()
			w.fence.Store(fenced)
		}
		return err
	})
}

func (w *epochs) lock(call string, rank int, exclusive bool) error {
	return w.onTarget(call, rank, func(t *target) error {
		if t.locked || w.lockedAll {
			return refuse(call, ErrRMASync, "this rank holds a lock on rank %d already", rank)
		}
		if w.fence.CompareAndSwap(fenced, unfenced); w.fence.Load() == accessed {
			return errAwaitsFence(call)
		}
		err := libmpi.Lock(w.handle, rank, exclusive)
		if t.locked = err == nil; t.locked {
			w.locks.Add(1)
		}
		return err
	})
}

func (w *epochs) flush(rank int) error {
	return w.onTarget("Flush", rank, func(t *target) error {
		if !t.locked && !w.lockedAll {
			return refuse("Flush", ErrRMASync, "this rank holds no lock on rank %d", rank)
		}
		err := libmpi.Flush(w.handle, rank)
		if err == nil {
			t.complete()
		}
		return err
	})
}

func (w *epochs) unlock(rank int) error {
	return w.onTarget("Unlock", rank, func(t *target) error {
		if !t.locked {
			return refuse("Unlock", ErrRMASync, "rank %d was not locked by Lock or LockShared", rank)
		}
		err := libmpi.Unlock(w.handle, rank)
		if t.locked = err != nil; !t.locked {
			t.complete()
			w.locks.Add(-1)
		}
		return err
	})
}

func (w *epochs) lockAll() error {
	return w.onWindow("LockAll", func() error {
		if err := w.checkIdle("LockAll"); err != nil {
			return err
		}
		w.fence.Store(unfenced)
		err := libmpi.LockAll(w.handle)
		w.lockedAll = err == nil
		return err
	})
}

// underLock makes a call on the whole window that needs some lock.
func (w *epochs) underLock(call string, f func() error) error {
	return w.onWindow(call, func() error {
		if !w.holdsLock() {
			return refuse(call, ErrRMASync, "this rank holds no lock on the window")
		}
		return f()
	})
}

func (w *epochs) sync() error {
	return w.underLock("Sync", func() error { return libmpi.SyncWindow(w.handle) })
}

func (w *epochs) flushAll() error {
	return w.underLock("FlushAll", func() error {
		err := libmpi.FlushAll(w.handle)
		if err == nil {
			w.completeAllLocked()
		}
		return err
	})
}

func (w *epochs) unlockAll() error {
	return w.onWindow("UnlockAll", func() error {
		if !w.lockedAll {
			return refuse("UnlockAll", ErrRMASync, "the window was not locked by LockAll")
		}
		err := libmpi.UnlockAll(w.handle)
		if w.lockedAll = err != nil; !w.lockedAll {
			w.completeAllLocked()
		}
		return err
	})
}

func (w *epochs) free() error {
	if w.comm == nil {
		return nil
	}
	if err := w.collectively("Free", w.checkIdle, func() error {
		for i := range w.targets {
			if origins := w.targets[i].origins; origins != nil {
				origins.Close()
			}
		}
		handle := w.handle
		w.handle = 0
		return errors.Join(w.mappings.revoke(), libmpi.FreeWindow(handle))
	}); err != nil {
		return err
	}
	return w.comm.Free()
}

// enter readies a target for a one-sided call, if an epoch is open on it.
func (w *epochs) enter(call string, t *target, rank int) error {
	if !t.locked && !w.lockedAll {
		if w.fence.CompareAndSwap(fenced, accessed); w.fence.Load() != accessed {
			return refuse(call, ErrRMASync, "no epoch is open on rank %d; call Fence, Lock, LockShared or LockAll first", rank)
		}
	}
	if t.origins == nil {
		t.origins = progress.NewOrigins()
	}
	return nil
}
