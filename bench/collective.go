package bench

import (
	"context"

	"github.com/millrace-hpc/millrace/internal/raw"
)

// collectiveLoop fills send with this rank's pattern before each call that is validated.
func collectiveLoop[T byte | float32](r *run, send []T, call func(context.Context) error, check func(i int) error) loop {
	return loop{
		threads: 1,
		before:  func(_, i int) { fill(send, r.rank, i, 0) },
		step:    func(ctx context.Context, _, _ int) error { return call(ctx) },
		after:   func(_, i int) error { return check(i) },
	}
}

func barrier(r *run, _ int) loop {
	return collectiveLoop[byte](r, nil, r.layer.barrier, func(int) error { return nil })
}

func bcast(r *run, size int) loop {
	buf := r.buffer(size)
	return collectiveLoop(r, buf,
		func(ctx context.Context) error { return r.layer.bcast(ctx, buf) },
		func(i int) error { return expect(buf, 0, 1, i, 0) })
}

func reduce(r *run, size int) loop {
	buf := raw.Slice[float32](r.buffer(size))
	return collectiveLoop(r, buf,
		func(ctx context.Context) error { return r.layer.reduce(ctx, buf) },
		func(i int) error {
			if r.rank != 0 {
				return expect(buf, r.rank, r.rank+1, i, 0)
			}
			return expect(buf, 0, r.ranks, i, 0)
		})
}

func allreduce(r *run, size int) loop {
	buf := raw.Slice[float32](r.buffer(size))
	return collectiveLoop(r, buf,
		func(ctx context.Context) error { return r.layer.allreduce(ctx, buf) },
		func(i int) error { return expect(buf, 0, r.ranks, i, 0) })
}

func reduceScatter(r *run, size int) loop {
	send, recv := raw.Slice[float32](r.buffer(size)), raw.Slice[float32](r.buffer(size/r.ranks))
	return collectiveLoop(r, send,
		func(ctx context.Context) error { return r.layer.reduceScatter(ctx, send, recv) },
		func(i int) error { return expect(recv, 0, r.ranks, i, r.rank*len(recv)) })
}

func allgather(r *run, size int) loop {
	send, recv := r.buffer(size), r.buffer(r.ranks*size)
	return collectiveLoop(r, send,
		func(ctx context.Context) error { return r.layer.allgather(ctx, send, recv) },
		func(i int) error { return expectBlocks(recv, r.ranks, i, 0) })
}

func alltoall(r *run, size int) loop {
	send, recv := r.buffer(r.ranks*size), r.buffer(r.ranks*size)
	return collectiveLoop(r, send,
		func(ctx context.Context) error { return r.layer.alltoall(ctx, send, recv) },
		func(i int) error { return expectBlocks(recv, r.ranks, i, r.rank*size) })
}

// expectBlocks checks that buf holds a block of each rank's pattern, from element first on.
func expectBlocks(buf []byte, ranks, i, first int) (err error) {
	size := len(buf) / ranks
	for rank := 0; rank < ranks && err == nil; rank++ {
		err = expect(buf[rank*size:][:size], rank, rank+1, i, first)
	}
	return err
}
