package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/millrace-hpc/millrace/mpi"
)

// A view here is runs of this many float64, with gaps as long between them.
const run = 128

func (t trial) view() mpi.View { return mpi.Strided(0, t.bytes/8/run, run, 2*run) }

// microseconds returns the average time of a step, after the warm-up.
func (t trial) microseconds(step func() error) (float64, error) {
	var start time.Time
	for i := -t.warmup(); i < t.iterations; i++ {
		if i == 0 {
			start = time.Now()
		}
		if err := step(); err != nil {
			return 0, err
		}
	}
	return time.Since(start).Seconds() * 1e6 / float64(t.iterations), nil
}

// ones returns memory from mpi.Alloc, whose pages exist.
func ones(n int) ([]float64, error) {
	buf, err := mpi.Alloc[float64](n)
	for i := range buf {
		buf[i] = 1
	}
	return buf, err
}

// latencyView returns the microseconds of half a ping-pong of a view.
func latencyView(ctx context.Context, world *mpi.Comm, t trial) (float64, error) {
	span := 2 * t.bytes / 8
	both, err := ones(2 * span)
	if err != nil {
		return 0, err
	}
	me, send, recv, view := world.Rank(), both[:span], both[span:], t.view()
	roundTrip, err := t.microseconds(func() (err error) {
		if me == 0 {
			err = mpi.SendView(world, send, view, 1, 0)
		}
		if err == nil {
			_, err = mpi.RecvView(ctx, world, recv, view, 1-me, 0)
		}
		if err == nil && me == 1 {
			err = mpi.SendView(world, send, view, 0, 0)
		}
		return err
	})
	return roundTrip / 2, errors.Join(err, mpi.Free(both))
}

// writeAll returns the microseconds in which the ranks write alternate runs of a file.
func writeAll(_ context.Context, world *mpi.Comm, t trial) (float64, error) {
	buf, err := ones(t.bytes / 8)
	if err != nil {
		return 0, err
	}
	name, err := mpi.BcastValue(world, filepath.Join(os.TempDir(), fmt.Sprint("millrace-write-", os.Getpid())), 0)
	if err != nil {
		return 0, err
	}
	f, err := mpi.OpenFile(world, name, os.O_CREATE|os.O_EXCL|os.O_RDWR, nil)
	if err != nil {
		return 0, err
	}
	defer os.Remove(name)
	if err := mpi.SetFileView[float64](f, int64(8*run*world.Rank()), t.view()); err != nil {
		return 0, err
	}
	took, err := t.microseconds(func() error { return mpi.WriteAtAll(f, buf, 0) })
	return took, errors.Join(err, f.Close(), mpi.Free(buf))
}
