package bench

import (
	"iter"
	"slices"
)

// A style is how a benchmark is timed and reported.
type style int

const (
	pingPong   style = iota // half a round trip
	stream                  // bytes a second, on rank 0
	oneSided                // each call and its completion, on rank 0
	collective              // each call on each rank, with an untimed barrier before it
	startup                 // once on each rank
)

// A sizing is what a benchmark makes of the sizes that it is given.
type sizing int

const (
	wholeElements sizing = iota // each is rounded down to whole elements
	wholeShares                 // each is rounded down to as many elements for every rank
	oneElement                  // they are ignored
	noData                      // they are ignored, and so is the type
)

// Traits say which settings apply to a benchmark.
type Traits struct {
	Nonblocking bool // it takes Config.TestCalls
	OneSided    bool // it takes Config.Sync
	OnChannel   bool // [Channel] can run it
}

type benchmark struct {
	name, summary string
	style         style
	prepare       func(r *run, size int) loop // nil for a startup

	Traits
	inPairs bool // whether it takes any even number of ranks
	sizing  sizing
	types   []string // those that it takes, the default first; nil for all, with mpi_char first

	// For a collective on n ranks, as nccl-tests defines them:
	spread bool                    // whether the array is n times the size
	bus    func(n float64) float64 // bus bandwidth over algorithm bandwidth
}

// benchmarksOf returns every benchmark, with buffers of T.
func benchmarksOf[T element]() []benchmark {
	onChannel := Traits{OnChannel: true}
	all := []benchmark{
		{name: "latency", summary: "Half the round trip of a blocking ping-pong", style: pingPong, prepare: latency[T], Traits: onChannel},
		{name: "latency_mt", summary: "Ping-pong latency with several goroutines on each rank", style: pingPong, prepare: threadedLatency[T], Traits: onChannel},
		{name: "multi_lat", summary: "Ping-pong latency of several pairs of ranks at once", style: pingPong, prepare: latency[T], Traits: onChannel, inPairs: true},
		{name: "bw", summary: "Bandwidth of a window of messages, one way", style: stream, prepare: bandwidth[T], Traits: onChannel},
		{name: "bibw", summary: "Bandwidth of a window of messages, both ways at once", style: stream, prepare: bothWays[T], Traits: onChannel},
		{name: "mbw_mr", summary: "Bandwidth and message rate of several pairs of ranks at once", style: stream, prepare: bandwidth[T], Traits: onChannel, inPairs: true},
		{name: "bw_persistent", summary: "Bandwidth of a window of persistent requests, one way", style: stream, prepare: persistentBandwidth[T]},
		{name: "init", summary: "Time until a rank can communicate", style: startup, Traits: onChannel, sizing: noData},
	}
	for _, call := range remoteCalls[T]() {
		all = append(all, call.benchmark())
	}
	for _, call := range collectiveCalls[T]() {
		all = append(all, call.blockingBenchmark(), call.nonblockingBenchmark())
	}
	return all
}

// All yields the name of each benchmark, and a line that says what it measures.
// [MPI] runs them all, and [Channel] refuses those of calls that only package mpi has.
func All() iter.Seq2[string, string] {
	return func(yield func(name, summary string) bool) {
		for _, b := range datatypes[0].benchmarks {
			if !yield(b.name, b.summary) {
				return
			}
		}
	}
}

// TraitsOf returns the traits of a benchmark, or none if there is no such benchmark.
func TraitsOf(name string) Traits {
	if b := find(name); b != nil {
		return b.Traits
	}
	return Traits{}
}

// find returns a benchmark for what it says of itself, which is the same for every datatype.
func find(name string) *benchmark { return datatypes[0].find(name) }

func (d datatype) find(name string) *benchmark {
	if i := slices.IndexFunc(d.benchmarks, func(b benchmark) bool { return b.name == name }); i >= 0 {
		return &d.benchmarks[i]
	}
	return nil
}

// onEveryRank reports whether all ranks do the same work, so that a figure is an average over them.
func (b *benchmark) onEveryRank() bool {
	return b.style == collective || b.style == startup || b.style == pingPong && b.inPairs
}

func (b *benchmark) hasMessageRate() bool { return b.style == stream && b.inPairs }

// grain returns the bytes of which every size is a multiple.
func (b *benchmark) grain(d datatype, ranks int) int {
	if b.sizing == wholeShares {
		return d.bytes * ranks
	}
	return d.bytes
}
