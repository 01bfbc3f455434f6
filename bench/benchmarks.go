package bench

import (
	"iter"
	"slices"
)

// A style is how a benchmark is timed and reported.
type style int

const (
	pingPong   style = iota // half a round trip, on rank 0
	stream                  // bytes a second, on rank 0
	oneSided                // each call and its completion, on rank 0
	collective              // each call on each rank, with an untimed barrier before it
)

type benchmark struct {
	name, summary string
	style         style
	prepare       func(r *run, size int) loop

	// For a collective on n ranks, as nccl-tests defines them:
	spread bool                    // whether the array is n times the size
	bus    func(n float64) float64 // bus bandwidth over algorithm bandwidth
}

func once(float64) float64         { return 1 }
func allButOwn(n float64) float64  { return (n - 1) / n }
func outAndBack(n float64) float64 { return 2 * allButOwn(n) }

var benchmarks = []benchmark{
	{"latency", "Half the round trip of a blocking ping-pong", pingPong, latency, false, nil},
	{"bw", "Bandwidth of a window of messages, one way", stream, bandwidth, false, nil},
	{"bibw", "Bandwidth of a window of messages, both ways at once", stream, bothWays, false, nil},
	{"latency_mt", "Ping-pong latency with several goroutines on each rank", pingPong, threadedLatency, false, nil},
	{"barrier", "Latency of a barrier", collective, barrier, false, nil},
	{"bcast", "Latency of a broadcast from rank 0", collective, bcast, false, once},
	{"reduce", "Latency of a float32 sum onto rank 0, in place", collective, reduce, false, once},
	{"allreduce", "Latency of a float32 sum onto every rank, in place", collective, allreduce, false, outAndBack},
	{"allgather", "Latency of gathering the size from each rank onto all", collective, allgather, true, allButOwn},
	{"alltoall", "Latency of sending the size from each rank to each", collective, alltoall, true, allButOwn},
	{"reduce_scatter", "Latency of a float32 sum that is dealt out among the ranks", collective, reduceScatter, false, allButOwn},
	{"mbw_mr", "Bandwidth and message rate of several pairs of ranks at once", stream, bandwidth, false, nil},
	{"bw_persistent", "Bandwidth of a window of persistent requests, one way", stream, persistentBandwidth, false, nil},
	{"put_latency", "Latency of a one-sided put and its completion", oneSided, putLatency, false, nil},
	{"get_bw", "Bandwidth of a window of one-sided gets", stream, getBandwidth, false, nil},
	{"iallreduce", "Latency of a nonblocking float32 sum, and how much of it computing hides", collective, iallreduce, false, nil},
}

// All yields the name of each benchmark, and a line that says what it measures.
// [MPI] runs them all, and [Channel] refuses those of calls that only package mpi has.
func All() iter.Seq2[string, string] {
	return func(yield func(name, summary string) bool) {
		for _, b := range benchmarks {
			if !yield(b.name, b.summary) {
				return
			}
		}
	}
}

func find(name string) *benchmark {
	for i := range benchmarks {
		if benchmarks[i].name == name {
			return &benchmarks[i]
		}
	}
	return nil
}

func (b *benchmark) sizeless() bool { return b.name == "barrier" }

func (b *benchmark) inPairs() bool { return b.name == "mbw_mr" }

// needsMPI reports whether it measures calls that the channel lacks.
func (b *benchmark) needsMPI() bool {
	return slices.Contains([]string{"bw_persistent", "put_latency", "get_bw", "iallreduce"}, b.name)
}

// grain returns the bytes of which every size is a multiple.
func (b *benchmark) grain(ranks int) int {
	switch b.name {
	case "reduce", "allreduce", "iallreduce":
		return floatBytes
	case "reduce_scatter":
		return floatBytes * ranks
	}
	return 1
}
