package bench

import "errors"

// In a one-sided benchmark, the caller makes calls on the target's part of a window.
const caller, target = 0, 1

// epochs are the methods of an mpi.RemoteWindow, of whatever element, that begin and complete calls.
type epochs interface {
	Fence() error
	LockShared(rank int) error
	Flush(rank int) error
	Unlock(rank int) error
	LockAll() error
	UnlockAll() error
}

// A synchronisation is a way for the caller to complete its calls.
type synchronisation struct {
	open, begin, end, close func(epochs) error // around the loop, and around each step
	collective              bool               // whether the target takes part
}

func nothing(epochs) error        { return nil }
func lockTarget(w epochs) error   { return w.LockShared(target) }
func flushTarget(w epochs) error  { return w.Flush(target) }
func unlockTarget(w epochs) error { return w.Unlock(target) }

// synchronisations have OSU's names.
var synchronisations = map[string]synchronisation{
	"flush":    {lockTarget, nothing, flushTarget, unlockTarget, false},
	"lock":     {nothing, lockTarget, unlockTarget, nothing, false},
	"lock_all": {nothing, epochs.LockAll, epochs.UnlockAll, nothing, false},
	"fence":    {epochs.Fence, nothing, epochs.Fence, nothing, true},
}

// partOf returns a rank's part in the synchronisation.
func (s synchronisation) partOf(rank int) synchronisation {
	if rank == target && !s.collective {
		return synchronisation{nothing, nothing, nothing, nothing, false}
	}
	return s
}

// betweenCalls runs use while no call is under way, so that the target may touch its own part. Both ranks call it.
func (s synchronisation) betweenCalls(w epochs, rank int, barrier, use func() error) error {
	switch {
	case s.collective:
		return errors.Join(use(), w.Fence())
	case rank == target:
		return errors.Join(barrier(), lockTarget(w), use(), unlockTarget(w), barrier())
	}
	return errors.Join(barrier(), use(), barrier())
}
