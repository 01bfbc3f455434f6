package bench

import (
	"context"
	"errors"
	"slices"

	"github.com/millrace-hpc/millrace/mpi"
)

func latency(r *run, size int) loop { return pingPongs(r, size, 1, 1) }

func threadedLatency(r *run, size int) loop { return pingPongs(r, size, r.Senders, r.Receivers) }

// pingPongs deals the iterations out to each rank's threads in turn. Each pair of threads has a tag.
func pingPongs(r *run, size, senders, receivers int) loop {
	threads := senders
	if r.rank == 1 {
		threads = receivers
	}
	sends, recvs := r.buffers(threads, size), r.buffers(threads, size)
	return loop{
		threads: threads,
		before:  func(thread, i int) { fill(sends[thread], r.rank, i, 0) },
		step: func(ctx context.Context, thread, i int) error {
			tag := 0
			if senders*receivers > 1 {
				tag = i%senders*receivers + i%receivers
			}
			if r.rank == 1 {
				if err := r.layer.recv(ctx, recvs[thread], tag); err != nil {
					return err
				}
				return r.layer.send(ctx, sends[thread], tag)
			}
			if err := r.layer.send(ctx, sends[thread], tag); err != nil {
				return err
			}
			return r.layer.recv(ctx, recvs[thread], tag)
		},
		after: func(thread, i int) error { return expect(recvs[thread], 1-r.rank, 2-r.rank, i, 0) },
	}
}

// bandwidth has each rank of the first half send to its peer, unless their pair takes no part.
func bandwidth(r *run, size int) loop {
	switch half := r.ranks / 2; {
	case r.rank%half >= r.pairs(r.ranks):
		return loop{threads: 1, before: func(int, int) {}, step: func(context.Context, int, int) error { return nil }, after: func(int, int) error { return nil }}
	case r.rank < half:
		return windows(r, size, r.Window, 0)
	}
	return windows(r, size, 0, r.Window)
}

func persistentBandwidth(r *run, size int) loop {
	var requests []*mpi.Request
	out := r.Window * (1 - r.rank)
	l, sends, recvs := windowsBy(r, size, out, r.Window-out, func(ctx context.Context, _, _ [][]byte) error {
		if err := mpi.StartAll(requests...); err != nil {
			return err
		}
		return mpi.WaitAll(ctx, requests...)
	})
	if r.dry {
		return l
	}
	init := mpi.SendInit[byte]
	if r.rank == 1 {
		init = mpi.RecvInit[byte]
	}
	for _, buf := range slices.Concat(sends, recvs) {
		request, err := init(r.comm, buf, 1-r.rank, windowTag)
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

func bothWays(r *run, size int) loop { return windows(r, size, r.Window, r.Window) }

// windows moves a window of messages in each step. A rank that only receives replies when it has them.
func windows(r *run, size, out, in int) loop {
	l, _, _ := windowsBy(r, size, out, in, r.layer.exchange)
	return l
}

func windowsBy(r *run, size, out, in int, exchange func(ctx context.Context, sends, recvs [][]byte) error) (l loop, sends, recvs [][]byte) {
	peer := peerOf(r.rank, r.ranks)
	window := func(n int) [][]byte {
		if r.Validate || n == 0 {
			return r.buffers(n, size)
		}
		return slices.Repeat(r.buffers(1, size), n) // one buffer for all, as in OSU
	}
	sends, recvs, reply := window(out), window(in), r.buffer(4)
	return loop{
		threads: 1,
		bytes:   (out + in) * size,
		before: func(_, i int) {
			for k, buf := range sends {
				fill(buf, r.rank, i, k)
			}
		},
		step: func(ctx context.Context, _, _ int) error {
			err := exchange(ctx, sends, recvs)
			switch {
			case err == nil && in == 0:
				return r.layer.recv(ctx, reply, replyTag)
			case err == nil && out == 0:
				return r.layer.send(ctx, reply, replyTag)
			}
			return err
		},
		after: func(_, i int) (err error) {
			for k := 0; k < len(recvs) && err == nil; k++ {
				err = expect(recvs[k], peer, peer+1, i, k)
			}
			return err
		},
	}, sends, recvs
}
