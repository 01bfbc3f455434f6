package bench

import (
	"context"
	"errors"

	"github.com/millrace-hpc/millrace/internal/raw"
	"github.com/millrace-hpc/millrace/mpi"
)

// A remoteCall is the benchmark of a one-sided call. A stream makes a window of them in each step.
type remoteCall[T element] struct {
	name, summary string
	style         style
	sizing        sizing
	types         []string

	start   func(a *access[T]) error
	leaves  span // the ranks whose patterns the target then holds, added up
	fetches bool // whether the caller gets what the target held before
}

// An access is the arguments of one call.
type access[T element] struct {
	window         *mpi.RemoteWindow[T]
	at             int
	given, fetched []T
	held           T // what the target is thought to hold, for a swap
}

// remoteCalls is the table of one-sided calls.
func remoteCalls[T element]() []remoteCall[T] {
	put := func(a *access[T]) error { return mpi.Put(a.window, a.given, target, a.at) }
	get := func(a *access[T]) error { return mpi.Get(a.window, a.fetched, target, a.at) }
	add := func(a *access[T]) error { return mpi.Accumulate(a.window, a.given, target, a.at, mpi.Sum) }
	fetchAndAdd := func(a *access[T]) error {
		return mpi.FetchAndOp(a.window, a.given[0], &a.fetched[0], target, a.at, mpi.Sum)
	}
	swap := func(a *access[T]) error {
		return mpi.CompareAndSwap(a.window, a.given[0], a.held, &a.fetched[0], target, a.at)
	}
	both := span{caller, target + 1}
	return []remoteCall[T]{{
		name: "put_latency", summary: "Latency of a one-sided put and its completion", style: oneSided,
		start: put, leaves: only(caller),
	}, {
		name: "put_bw", summary: "Bandwidth of a window of one-sided puts", style: stream,
		start: put, leaves: only(caller),
	}, {
		name: "get_latency", summary: "Latency of a one-sided get and its completion", style: oneSided,
		start: get, leaves: only(target), fetches: true,
	}, {
		name: "get_bw", summary: "Bandwidth of a window of one-sided gets", style: stream,
		start: get, leaves: only(target), fetches: true,
	}, {
		name: "acc_latency", summary: "Latency of a one-sided sum and its completion", style: oneSided,
		start: add, leaves: both,
		types: []string{mpiInt, mpiFloat, mpiDouble}, // Open MPI saturates sums of bytes, so they are refused
	}, {
		name: "fop_latency", summary: "Latency of MPI_Fetch_and_op on one integer", style: oneSided,
		start: fetchAndAdd, leaves: both, fetches: true, sizing: oneElement,
		types: []string{mpiInt},
	}, {
		name: "get_acc_latency", summary: "Latency of MPI_Get_accumulate on one float", style: oneSided,
		start: fetchAndAdd, leaves: both, fetches: true, sizing: oneElement,
		types: []string{mpiFloat, mpiDouble}, // for which FetchAndOp is that call
	}, {
		name: "cas_latency", summary: "Latency of a compare-and-swap of one integer", style: oneSided,
		start: swap, leaves: only(caller), fetches: true, sizing: oneElement,
		types: []string{mpiInt, mpiChar},
	}}
}

func (c remoteCall[T]) benchmark() benchmark {
	return benchmark{
		name: c.name, summary: c.summary, style: c.style, prepare: c.prepare,
		Traits: Traits{OneSided: true}, sizing: c.sizing, types: c.types,
	}
}

func (c remoteCall[T]) prepare(r *run, size int) loop {
	calls := 1
	if c.style == stream {
		calls = r.Window
	}
	var given, fetched []T
	if c.leaves != only(target) {
		given = buffer[T](r, calls*size)
	}
	if c.fetches {
		fetched = buffer[T](r, calls*size)
	}
	if r.sized += calls * size; r.dry {
		return loop{}
	}
	length, sync := size/raw.Size[T](), synchronisations[r.sync()].partOf(r.rank)
	w, err := mpi.AllocRemote[T](r.comm, calls*length)
	if err == nil {
		fill(w.Local(), r.rank, 0, 0)
		err = errors.Join(r.comm.Barrier(), sync.open(w))
	}
	r.err = errors.Join(r.err, err)

	var accesses []access[T] // the target makes none
	if r.rank == caller {
		givenBlocks, fetchedBlocks := split(given, calls), split(fetched, calls)
		for k := range calls {
			accesses = append(accesses, access[T]{window: w, at: k * length, given: givenBlocks[k], fetched: fetchedBlocks[k]})
		}
	}
	betweenCalls := func(use func() error) error { return sync.betweenCalls(w, r.rank, r.comm.Barrier, use) }
	return loop{
		threads: 1,
		bytes:   calls * size,
		before: func(_, i int) error {
			return betweenCalls(func() error {
				if r.rank == target {
					fill(w.Local(), target, i, 0)
					return nil
				}
				fill(given, caller, i, 0)
				accesses[0].held = T(pattern(target, i, 0))
				return nil
			})
		},
		step: func(context.Context, int, int) error {
			if err := sync.begin(w); err != nil {
				return err
			}
			for k := range accesses {
				if err := c.start(&accesses[k]); err != nil {
					return err
				}
			}
			return sync.end(w)
		},
		after: func(_, i int) error {
			return betweenCalls(func() error {
				if r.rank == target {
					return expect(w.Local(), c.leaves, i, 0)
				}
				return expect(fetched, only(target), i, 0)
			})
		},
		// As in OSU, the target waits out the calls in a barrier. In Free it would sleep, and a library that needs it to poll would be slow.
		finish: func() error { return errors.Join(r.comm.Barrier(), sync.close(w), w.Free()) },
	}
}
