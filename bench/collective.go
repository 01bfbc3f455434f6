package bench

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/millrace-hpc/millrace/collectives"
	"github.com/millrace-hpc/millrace/internal/raw"
	"github.com/millrace-hpc/millrace/mpi"
)

// A collectiveCall is one collective, in each of its forms. It gives two benchmarks: NAME and iNAME.
type collectiveCall[T element] struct {
	name, what string
	flow       flow
	sizing     sizing
	sums       bool
	inPlace    bool // in the blocking form; a nonblocking sum has two buffers
	inRing     bool // whether it is among neighbors

	spread bool // as in a benchmark
	bus    func(n float64) float64

	blocking    func(o *operands[T]) error
	nonblocking func(o *operands[T]) (*mpi.Request, error)
	channel     func(ctx context.Context, o *operands[T]) error // nil if the channel lacks it
}

// operands are what a collective may need, on one rank and at one size.
type operands[T element] struct {
	comm *mpi.Comm
	key  collectives.Key

	send, recv []T
	counts     []int // the length of a block, once for each rank or neighbor
	parts      [][]T // the blocks of send

	returned [][]T // the blocks that a call has returned, if it fills no recv
}

func (c collectiveCall[T]) blockingBenchmark() benchmark {
	b := c.benchmark(c.name, "Latency of "+c.what)
	b.OnChannel, b.spread, b.bus = c.channel != nil, c.spread, c.bus
	b.prepare = func(r *run, size int) loop {
		l, o := c.prepare(r, size, c.inPlace)
		l.step = func(context.Context, int, int) error { return c.blocking(o) }
		if r.comm == nil {
			l.step = func(ctx context.Context, _, _ int) error { return c.channel(ctx, o) }
		}
		return l
	}
	return b
}

func (c collectiveCall[T]) nonblockingBenchmark() benchmark {
	b := c.benchmark("i"+c.name, "Latency of a nonblocking "+c.name+", and how much of it computing hides")
	b.Nonblocking = true
	b.prepare = func(r *run, size int) loop {
		l, o := c.prepare(r, size, c.inPlace && !c.sums)
		computing := &overlap{tests: r.TestCalls}
		l.overlap = computing
		l.step = func(ctx context.Context, _, _ int) error {
			request, err := c.nonblocking(o)
			if err != nil {
				return err
			}
			return computing.finish(ctx, request)
		}
		return l
	}
	return b
}

func (c collectiveCall[T]) benchmark(name, summary string) benchmark {
	b := benchmark{name: name, summary: summary, style: collective, sizing: c.sizing}
	if c.sums {
		b.types = []string{mpiFloat, mpiChar, mpiInt, mpiDouble}
	}
	return b
}

// prepare returns a loop that lacks only its step, and the operands for that.
func (c collectiveCall[T]) prepare(r *run, size int, inPlace bool) (loop, *operands[T]) {
	sent, origins := c.flow(r.rank, r.ranks)
	if c.sizing == wholeShares {
		size /= r.ranks
	}
	length := size / raw.Size[T]()
	o := &operands[T]{comm: r.comm, key: r.key, send: buffer[T](r, sent*size), counts: slices.Repeat([]int{length}, r.ranks)}
	o.parts, o.recv = split(o.send, sent), o.send
	if !inPlace {
		o.recv = buffer[T](r, len(origins)*size)
	} else if origins[0] == (origin{}) {
		origins[0].ranks = only(r.rank) // a buffer that gets no result must stay as it was
	}
	l := loop{
		threads: 1,
		before: func(_, i int) error {
			fill(o.send, r.rank, i, 0)
			o.returned = nil
			return nil
		},
		after: func(_, i int) error { return o.check(origins, length, i) },
	}
	if c.inRing && !r.dry {
		behind, ahead := neighbors(r.rank, r.ranks)
		ring, err := r.comm.DistGraphCreate([]int{behind, ahead}, []int{ahead, behind})
		o.comm, o.counts, l.finish, r.err = ring, []int{length, length}, ring.Free, errors.Join(r.err, err)
	}
	return l, o
}

// check compares what the call gave in iteration i with blocks of that length from the origins.
func (o *operands[T]) check(origins []origin, length, i int) error {
	blocks := o.returned
	if blocks == nil {
		blocks = split(o.recv, len(origins))
	}
	if len(blocks) != len(origins) {
		return fmt.Errorf("validation failed in iteration %d: there are %d blocks, not %d", i, len(blocks), len(origins))
	}
	for k, from := range origins {
		if len(blocks[k]) != length {
			return fmt.Errorf("validation failed in iteration %d: block %d has %d elements, not %d", i, k, len(blocks[k]), length)
		}
		if from == (origin{}) {
			continue
		}
		if err := expect(blocks[k], from.ranks, i, from.block*length); err != nil {
			return fmt.Errorf("%w, in block %d", err, k)
		}
	}
	return nil
}

// split cuts buf into n equal blocks, which may be empty.
func split[T element](buf []T, n int) [][]T {
	blocks := make([][]T, n)
	for k := range blocks {
		blocks[k] = buf[k*len(buf)/n : (k+1)*len(buf)/n]
	}
	return blocks
}
