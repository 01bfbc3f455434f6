package bench

import (
	"context"
	"errors"

	"github.com/millrace-hpc/millrace/mpi"
)

type remoteWindow = mpi.RemoteWindow[byte]

// A synchronisation is a way for rank 0 to complete its one-sided calls to rank 1.
type synchronisation struct {
	open, begin, end, close func(*remoteWindow) error // around the loop, and around each step
	collective              bool
}

func nothing(*remoteWindow) error        { return nil }
func lockTarget(w *remoteWindow) error   { return w.LockShared(1) }
func flushTarget(w *remoteWindow) error  { return w.Flush(1) }
func unlockTarget(w *remoteWindow) error { return w.Unlock(1) }

// synchronisations have OSU's names.
var synchronisations = map[string]synchronisation{
	"flush":    {lockTarget, nothing, flushTarget, unlockTarget, false},
	"lock":     {nothing, lockTarget, unlockTarget, nothing, false},
	"lock_all": {nothing, (*remoteWindow).LockAll, (*remoteWindow).UnlockAll, nothing, false},
	"fence":    {(*remoteWindow).Fence, nothing, (*remoteWindow).Fence, nothing, true},
}

func putLatency(r *run, size int) loop {
	buf := r.buffer(size)
	l, w := r.oneSided(size, func(w *remoteWindow) error { return mpi.Put(w, buf, 1, 0) })
	l.before = func(_, i int) { fill(buf, 0, i, 0) }
	l.after = func(_, i int) error {
		if err := r.comm.Barrier(); err != nil || r.rank == 0 {
			return errors.Join(err, r.comm.Barrier())
		}
		return errors.Join(expect(w.Local(), 0, 1, i, 0), r.comm.Barrier())
	}
	return l
}

func getBandwidth(r *run, size int) loop {
	buf := r.buffer(r.Window * size)
	l, _ := r.oneSided(r.Window*size, func(w *remoteWindow) (err error) {
		for k := 0; k < r.Window && err == nil; k++ {
			err = mpi.Get(w, buf[k*size:][:size], 1, k*size)
		}
		return err
	})
	l.bytes = r.Window * size
	l.before = func(int, int) { clear(buf) }
	l.after = func(int, int) error {
		if r.rank == 1 {
			return nil
		}
		return expect(buf, 1, 2, 0, 0)
	}
	return l
}

// oneSided returns a loop in which rank 0 makes some calls on a window, which starts with each rank's pattern.
func (r *run) oneSided(bytes int, calls func(*remoteWindow) error) (loop, *remoteWindow) {
	if r.sized += bytes; r.dry {
		return loop{}, nil
	}
	sync := synchronisations[r.sync()]
	if r.rank == 1 {
		if calls = nothing; !sync.collective {
			sync = synchronisation{nothing, nothing, nothing, nothing, false}
		}
	}
	w, err := mpi.AllocRemote[byte](r.comm, bytes)
	if err == nil {
		fill(w.Local(), r.rank, 0, 0)
		err = errors.Join(r.comm.Barrier(), sync.open(w))
	}
	r.err = errors.Join(r.err, err)
	return loop{
		threads: 1,
		step: func(context.Context, int, int) error {
			if err := sync.begin(w); err != nil {
				return err
			}
			if err := calls(w); err != nil {
				return err
			}
			return sync.end(w)
		},
		finish: func() error { return errors.Join(sync.close(w), w.Free()) },
	}, w
}
