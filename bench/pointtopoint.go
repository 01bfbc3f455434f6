package bench

import (
	"context"
	"errors"
	"slices"

	"github.com/millrace-hpc/millrace/mpi"
)

// peer returns the rank that is in a pair with this one: rank r of the first half goes with rank r of the second.
func (r *run) peer() int { return (r.rank + r.ranks/2) % r.ranks }

// leads reports whether this rank is the one of its pair that sends first.
func (r *run) leads() bool { return r.rank < r.ranks/2 }

func latency[T element](r *run, size int) loop { return pingPongs[T](r, size, 1, 1) }

func threadedLatency[T element](r *run, size int) loop {
	return pingPongs[T](r, size, r.Senders, r.Receivers)
}

// pingPongs deals the iterations out to each rank's threads in turn. Each pair of threads has a tag.
func pingPongs[T element](r *run, size, senders, receivers int) loop {
	m, leads, threads := newMessenger[T](r), r.leads(), receivers
	if leads {
		threads = senders
	}
	sends, recvs := buffers[T](r, threads, size), buffers[T](r, threads, size)
	return loop{
		threads: threads,
		before: func(thread, i int) error {
			fill(sends[thread], r.rank, i, 0)
			return nil
		},
		step: func(ctx context.Context, thread, i int) error {
			tag := 0
			if senders*receivers > 1 {
				tag = i%senders*receivers + i%receivers
			}
			if !leads {
				if err := m.recv(ctx, recvs[thread], tag); err != nil {
					return err
				}
				return m.send(ctx, sends[thread], tag)
			}
			if err := m.send(ctx, sends[thread], tag); err != nil {
				return err
			}
			return m.recv(ctx, recvs[thread], tag)
		},
		after: func(thread, i int) error { return expect(recvs[thread], only(r.peer()), i, 0) },
	}
}

// bandwidth has each rank that leads send to its peer, unless their pair takes no part.
func bandwidth[T element](r *run, size int) loop {
	if r.rank%(r.ranks/2) >= r.pairs(r.ranks) {
		nothing := func(int, int) error { return nil }
		return loop{threads: 1, before: nothing, step: func(context.Context, int, int) error { return nil }, after: nothing}
	}
	return oneWay[T](r, size).loop(r, size, newMessenger[T](r).exchange)
}

func bothWays[T element](r *run, size int) loop {
	w := window[T]{windowOf[T](r, size), windowOf[T](r, size)}
	return w.loop(r, size, newMessenger[T](r).exchange)
}

func persistentBandwidth[T element](r *run, size int) loop {
	var requests []*mpi.Request
	w := oneWay[T](r, size)
	l := w.loop(r, size, func(ctx context.Context, _, _ [][]T) error {
		if err := mpi.StartAll(requests...); err != nil {
			return err
		}
		return mpi.WaitAll(ctx, requests...)
	})
	if r.dry {
		return l
	}
	init := mpi.RecvInit[T]
	if r.leads() {
		init = mpi.SendInit[T]
	}
	for _, buf := range slices.Concat(w.sends, w.recvs) {
		request, err := init(r.comm, buf, r.peer(), windowTag)
		requests, r.err = append(requests, request), errors.Join(r.err, err)
	}
	l.finish = func() (err error) {
		for _, request := range requests {
			err = errors.Join(err, request.Free())
		}
		return err
	}
	return l
}

// A window is the messages that a rank has in flight at once.
type window[T element] struct{ sends, recvs [][]T }

func oneWay[T element](r *run, size int) window[T] {
	if r.leads() {
		return window[T]{sends: windowOf[T](r, size)}
	}
	return window[T]{recvs: windowOf[T](r, size)}
}

func windowOf[T element](r *run, size int) [][]T {
	if r.Validate {
		return buffers[T](r, r.Window, size)
	}
	return slices.Repeat(buffers[T](r, 1, size), r.Window) // one buffer for all, as in OSU
}

// loop moves the window in each step. A rank that only receives replies when it has it all.
func (w window[T]) loop(r *run, size int, move exchange[T]) loop {
	replies, reply := newMessenger[byte](r), buffer[byte](r, 4)
	return loop{
		threads: 1,
		bytes:   (len(w.sends) + len(w.recvs)) * size,
		before: func(_, i int) error {
			for k, buf := range w.sends {
				fill(buf, r.rank, i, k)
			}
			return nil
		},
		step: func(ctx context.Context, _, _ int) error {
			err := move(ctx, w.sends, w.recvs)
			switch {
			case err == nil && w.recvs == nil:
				return replies.recv(ctx, reply, replyTag)
			case err == nil && w.sends == nil:
				return replies.send(ctx, reply, replyTag)
			}
			return err
		},
		after: func(_, i int) (err error) {
			for k := 0; k < len(w.recvs) && err == nil; k++ {
				err = expect(w.recvs[k], only(r.peer()), i, k)
			}
			return err
		},
	}
}
