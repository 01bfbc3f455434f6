package mpi

import (
	"errors"
	"slices"
	"sync"

	"github.com/millrace-hpc/millrace/internal/libmpi"
	"github.com/millrace-hpc/millrace/internal/progress"
	"github.com/millrace-hpc/millrace/mpi/internal/checker"
)

// epochs is a RemoteWindow without its type. It follows MPI's rules of when a
// one-sided call may be made, since a library that finds them broken may crash or hang.
//
// MPI may wait for another rank in any of these calls, and that rank may be waiting for
// another goroutine here. So a call waits only for those that it would have to outlast
// anyway: the end of an epoch for the calls within it, and a call for one of its own
// kind to the same target. One that meets the opening or closing of its epoch is refused.
type epochs struct {
	comm     *Comm // a companion
	handle   libmpi.Handle
	lengths  []int // of each rank's part, in elements
	targets  []target
	origins  *progress.Origins
	exposure *progress.Exposure
	doorbell *byte // of the exposure
	mappings mappings
	faults   libmpi.WindowFaults

	flushingAll sync.Mutex // see target

	mu      sync.Mutex // guards the fields below and every epoch, and is never held in MPI
	changed sync.Cond  // an epoch has opened or closed, or the last call within it has returned
	mode    windowMode
	whole   epoch // of a fence or of LockAll
	locked  []int // the targets that have a lock of their own, from the start of Lock to the end of Unlock
}

// A windowMode is the state of the epoch on the whole window.
type windowMode int

const (
	unfenced  windowMode = iota // there has been no fence, or a lock since
	fenced                      // a one-sided call may follow, or a lock
	accessed                    // a one-sided call awaits the next fence
	lockedAll                   // LockAll has returned, and UnlockAll has not
	freed
)

// An epoch is a time in which one-sided calls may be made.
type epoch struct {
	changing string // the call that is opening or closing it, if any
	calls    int    // within it, and not yet returned
}

// A target is one rank's part, as this rank reaches it.
type target struct {
	// These guard no data. They queue calls that would wait for the same thing in MPI, where each would hold a thread.
	starting, flushing sync.Mutex

	locked bool // it is in the window's list of those, whose mutex guards this and lock
	lock   epoch
}

// A finder returns the epoch that a call concerns, or why the call is refused. It runs under the mutex.
type finder func() (*epoch, error)

func (w *epochs) findLocked(call string, find finder) (*epoch, error) {
	switch {
	case w.comm == nil:
		return nil, errNullWindow(call)
	case w.mode == freed:
		return nil, errFreed(call)
	case w.whole.changing != "":
		return nil, errChanging(call, &w.whole)
	}
	e, err := find()
	if e != nil && e.changing != "" {
		return nil, errChanging(call, e)
	}
	return e, err
}

func errChanging(call string, e *epoch) error {
	return refuse(call, ErrRMASync, "another goroutine is still in %s", e.changing)
}

// within runs f while the epoch stays open. If there is no epoch, it does nothing.
func (w *epochs) within(call string, find finder, f func() error) error {
	w.mu.Lock()
	e, err := w.findLocked(call, find)
	if e == nil {
		w.mu.Unlock()
		return err
	}
	e.calls++
	w.mu.Unlock()

	err = f()

	w.mu.Lock()
	if e.calls--; e.calls == 0 && e.changing != "" {
		w.changed.Broadcast()
	}
	w.mu.Unlock()
	return during(call, err)
}

// change runs f, which opens or closes the epoch, once the calls within that have
// returned. It then runs record under the mutex, and tells it whether f has succeeded.
func (w *epochs) change(call string, find finder, f func() error, record func(succeeded bool)) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	e, err := w.findLocked(call, find)
	if err != nil {
		return err
	}
	e.changing = call
	for e.calls > 0 {
		w.changed.Wait()
	}

	w.mu.Unlock()
	err = f()
	w.mu.Lock()

	e.changing = ""
	record(err == nil)
	w.changed.Broadcast()
	return during(call, err)
}

// changeWhole is change for the epoch on the whole window, which then has some mode.
func (w *epochs) changeWhole(call string, check func(call string) error, then windowMode, f func() error) error {
	return w.change(call, func() (*epoch, error) { return &w.whole, check(call) }, f, func(succeeded bool) {
		if succeeded {
			w.mode = then
		}
	})
}

func (w *epochs) checkRank(call string, rank int) error {
	if w.comm == nil {
		return errNullWindow(call)
	}
	return w.comm.checkRank(call, ErrRank, "rank", rank)
}

func (w *epochs) checkUnlocked(call string) error {
	if w.mode == lockedAll || len(w.locked) > 0 {
		return refuse(call, ErrRMASync, "this rank still holds a lock on the window")
	}
	return nil
}

func errAwaitsFence(call string) error {
	return refuse(call, ErrRMASync, "one-sided calls since the last Fence await the next")
}

func (w *epochs) checkIdle(call string) error {
	if w.mode == accessed {
		return errAwaitsFence(call)
	}
	return w.checkUnlocked(call)
}

func (w *epochs) checkLockedAll(call string) error {
	if w.mode != lockedAll {
		return refuse(call, ErrRMASync, "the window was not locked by LockAll")
	}
	return nil
}

// lockOn returns the epoch of the lock that covers a rank, or nil.
func (w *epochs) lockOn(rank int) *epoch {
	if w.mode == lockedAll {
		return &w.whole
	}
	return w.ownLock(rank)
}

// ownLock is lockOn for a lock on that rank alone.
func (w *epochs) ownLock(rank int) *epoch {
	if t := &w.targets[rank]; t.locked {
		return &t.lock
	}
	return nil
}

func (w *epochs) forgetLock(rank int) {
	w.targets[rank].locked = false
	i := slices.Index(w.locked, rank)
	w.locked = slices.Delete(w.locked, i, i+1)
}

// anyLock returns the epoch of some lock that is neither being taken nor released.
func (w *epochs) anyLock(call string) (*epoch, error) {
	if w.mode == lockedAll {
		return &w.whole, nil
	}
	for _, rank := range w.locked {
		if e := w.ownLock(rank); e.changing == "" {
			return e, nil
		}
	}
	return nil, refuse(call, ErrRMASync, "this rank holds no lock on the window")
}

// access makes a one-sided call, if an epoch is open on its target.
func (w *epochs) access(call string, remote *libmpi.Remote) error {
	return w.within(call, func() (*epoch, error) {
		if e := w.lockOn(remote.Rank); e != nil {
			return e, nil
		}
		if w.mode == unfenced {
			return nil, refuse(call, ErrRMASync, "no epoch is open on rank %d; call Fence, Lock, LockShared or LockAll first", remote.Rank)
		}
		w.mode = accessed
		return &w.whole, nil
	}, func() error {
		if len(remote.Origin.Bytes) == 0 {
			return nil
		}
		t := &w.targets[remote.Rank]
		t.starting.Lock()
		defer t.starting.Unlock()
		return w.origins.Start(remote)
	})
}

func (w *epochs) nextFence() error {
	const call = "Fence"
	return w.changeWhole(call, w.checkUnlocked, fenced, func() error {
		return w.comm.together(call, &checker.Call{Kind: call}, func() error { return w.origins.CompleteAll(w.handle, libmpi.Fence) })
	})
}

func (w *epochs) lock(call string, rank int, exclusive bool) error {
	if err := w.checkRank(call, rank); err != nil {
		return err
	}
	return w.change(call, func() (*epoch, error) {
		if w.lockOn(rank) != nil {
			return nil, refuse(call, ErrRMASync, "this rank holds a lock on rank %d already", rank)
		}
		if w.mode == accessed {
			return nil, errAwaitsFence(call)
		}
		w.mode, w.targets[rank].locked = unfenced, true
		w.locked = append(w.locked, rank)
		return w.ownLock(rank), nil
	}, func() error { return libmpi.Lock(w.handle, rank, exclusive) }, func(succeeded bool) {
		if !succeeded {
			w.forgetLock(rank)
		}
	})
}

const unlocking = "Unlock"

func (w *epochs) unlock(rank int) error {
	if err := w.checkRank(unlocking, rank); err != nil {
		return err
	}
	return w.change(unlocking, func() (*epoch, error) {
		if e := w.ownLock(rank); e != nil {
			return e, nil
		}
		return nil, refuse(unlocking, ErrRMASync, "rank %d was not locked by Lock or LockShared", rank)
	}, func() error { return w.origins.Complete(w.handle, rank, libmpi.Unlock) }, func(succeeded bool) {
		if succeeded {
			w.forgetLock(rank)
		}
	})
}

func (w *epochs) lockAll() error {
	return w.changeWhole("LockAll", w.checkIdle, lockedAll, func() error { return libmpi.LockAll(w.handle) })
}

func (w *epochs) unlockAll() error {
	return w.changeWhole("UnlockAll", w.checkLockedAll, unfenced, func() error { return w.origins.CompleteAll(w.handle, libmpi.UnlockAll) })
}

func (w *epochs) sync() error {
	const call = "Sync"
	return w.within(call, func() (*epoch, error) { return w.anyLock(call) }, func() error { return libmpi.SyncWindow(w.handle) })
}

func (w *epochs) flush(rank int) error {
	const call = "Flush"
	if err := w.checkRank(call, rank); err != nil {
		return err
	}
	return w.flushWithin(call, rank, func() (*epoch, error) {
		if e := w.lockOn(rank); e != nil {
			return e, nil
		}
		return nil, refuse(call, ErrRMASync, "this rank holds no lock on rank %d", rank)
	})
}

func (w *epochs) flushWithin(call string, rank int, find finder) error {
	return w.within(call, find, func() error {
		t := &w.targets[rank]
		t.flushing.Lock()
		defer t.flushing.Unlock()
		return w.origins.Complete(w.handle, rank, libmpi.Flush)
	})
}

// flushAll flushes single locks one by one. MPI_Win_flush_all would walk the library's
// list of them, which other goroutines may be changing, and keep each from being released meanwhile.
func (w *epochs) flushAll() error {
	const call = "FlushAll"
	var ranks []int
	err := w.within(call, func() (*epoch, error) {
		e, err := w.anyLock(call)
		if e == nil || e == &w.whole {
			return e, err
		}
		ranks = slices.Clone(w.locked)
		return nil, nil
	}, func() error {
		w.flushingAll.Lock()
		defer w.flushingAll.Unlock()
		return w.origins.CompleteAll(w.handle, libmpi.FlushAll)
	})
	for _, rank := range ranks {
		err = errors.Join(err, w.flushWithin(call, rank, func() (*epoch, error) { return w.settledLock(rank), nil }))
	}
	return err
}

// settledLock returns the epoch of a single lock, if that may have calls to complete.
// It waits for an Unlock, which completes them, but not for a Lock, before which there are none.
func (w *epochs) settledLock(rank int) *epoch {
	e := &w.targets[rank].lock
	for e.changing == unlocking {
		w.changed.Wait()
	}
	if e.changing != "" {
		return nil
	}
	return w.ownLock(rank)
}

func (w *epochs) free() error {
	const call = "Free"
	if w.comm == nil {
		return nil
	}
	var failure error // once MPI has been asked, the window is gone even so
	if err := w.changeWhole(call, w.checkIdle, freed, func() error {
		return w.comm.together(call, &checker.Call{Kind: call, Closing: true}, func() error {
			w.origins.Close()
			w.exposure.Close()
			failure = errors.Join(w.mappings.revoke(), during(call, libmpi.FreeWindow(w.handle)))
			return nil
		})
	}); err != nil {
		return err
	}
	return errors.Join(failure, w.comm.Free())
}
