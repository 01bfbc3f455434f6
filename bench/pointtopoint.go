package bench

import (
	"context"
	"slices"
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

func bandwidth(r *run, size int) loop {
	if r.rank == 0 {
		return windows(r, size, r.Window, 0)
	}
	return windows(r, size, 0, r.Window)
}

func bothWays(r *run, size int) loop { return windows(r, size, r.Window, r.Window) }

// windows moves a window of messages in each step. A rank that only receives replies when it has them.
func windows(r *run, size, out, in int) loop {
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
			err := r.layer.exchange(ctx, sends, recvs)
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
				err = expect(recvs[k], 1-r.rank, 2-r.rank, i, k)
			}
			return err
		},
	}
}
