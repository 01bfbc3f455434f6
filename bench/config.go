package bench

import (
	"cmp"
	"fmt"
	"slices"
	"time"
)

// A Config says what to measure. Start from [Defaults].
type Config struct {
	Name string
	// Type is the element: "mpi_char", "mpi_int", "mpi_float" or "mpi_double", or "all"
	// for each of those that the benchmark takes. If it is empty, the benchmark chooses.
	Type string

	// Sizes double from MinBytes up to MaxBytes. Zero is followed by one.
	MinBytes, MaxBytes int
	// Iterations are timed, and follow Warmup that are not. Where either is
	// [Auto], it depends on the benchmark and the size.
	Iterations, Warmup int

	Window             int // messages in flight, for the bandwidths
	Senders, Receivers int // goroutines on ranks 0 and 1, for latency_mt
	Pairs              int // of ranks that take part in mbw_mr; zero means all
	TestCalls          int // made while computing, for a nonblocking collective
	// Sync is how one-sided calls are completed: "flush", which is the default, "lock", "lock_all" or "fence".
	Sync string
	// Started is when this rank began to start MPI or the channel, for init.
	Started time.Time

	Full        bool // also report the least, the greatest and the iterations
	Percentiles bool // also report P50, P90 and P99
	Validate    bool // check all data in every iteration, and fail if any is wrong
	Shared      bool // use the channel's node-shared buffers

	// Tail, if it is not empty, is the percentiles to report in place of those three.
	Tail []int
}

// Auto stands for a count's default.
const Auto = -1

// Limits on a Config, beyond which a run could not end or fit in memory.
const (
	mostBytes      = 1 << 40
	mostIterations = 100_000_000
	mostWindow     = 1 << 16
	mostThreads    = 128
)

// Defaults returns the usual settings of a benchmark.
func Defaults(name string) Config {
	c := Config{Name: name, MinBytes: 1, MaxBytes: 4 << 20, Iterations: Auto, Warmup: Auto, Window: 64, Senders: 2, Receivers: 2}
	switch b := find(name); {
	case b == nil:
	case b.style == collective:
		c.MaxBytes = 1 << 20
	case b.style == startup:
		c.Started = time.Now()
	}
	return c
}

// Check reports what is wrong with running c on a number of ranks.
func (c Config) Check(ranks int) error {
	b := find(c.Name)
	switch {
	case b == nil:
		return fmt.Errorf("there is no benchmark %q", c.Name)
	case b.inPairs && ranks%2 != 0:
		return fmt.Errorf("%s needs an even number of ranks, not %d", c.Name, ranks)
	case !b.onEveryRank() && !b.inPairs && ranks != 2:
		return fmt.Errorf("%s needs exactly 2 ranks, not %d", c.Name, ranks)
	case ranks < 2:
		return fmt.Errorf("%s needs at least 2 ranks, not %d", c.Name, ranks)
	case c.MinBytes < 0 || c.MinBytes > c.MaxBytes || c.MaxBytes > mostBytes:
		return fmt.Errorf("sizes %d to %d must ascend, within 0..%d bytes", c.MinBytes, c.MaxBytes, mostBytes)
	case c.Iterations != Auto && (c.Iterations < 1 || c.Iterations > mostIterations):
		return fmt.Errorf("iterations must be 1 to %d, not %d", mostIterations, c.Iterations)
	case c.Warmup != Auto && (c.Warmup < 0 || c.Warmup > mostIterations):
		return fmt.Errorf("warm-up iterations must be 0 to %d, not %d", mostIterations, c.Warmup)
	case c.Window < 1 || c.Window > mostWindow:
		return fmt.Errorf("the window must be 1 to %d, not %d", mostWindow, c.Window)
	case min(c.Senders, c.Receivers) < 1 || max(c.Senders, c.Receivers) > mostThreads:
		return fmt.Errorf("threads must be 1 to %d on each rank, not %d:%d", mostThreads, c.Senders, c.Receivers)
	case c.Pairs < 0:
		return fmt.Errorf("pairs must not be negative, as %d is", c.Pairs)
	case c.TestCalls < 0 || c.TestCalls > mostWindow:
		return fmt.Errorf("test calls must be 0 to %d, not %d", mostWindow, c.TestCalls)
	case synchronisations[c.sync()].open == nil:
		return fmt.Errorf("the synchronisation must be flush, lock, lock_all or fence, not %q", c.Sync)
	case slices.ContainsFunc(c.Tail, func(p int) bool { return p < 1 || p > 100 }):
		return fmt.Errorf("percentiles must be 1 to 100, not %v", c.Tail)
	case b.style == startup && c.Started.IsZero():
		return fmt.Errorf("%s needs the time at which the rank started", c.Name)
	}
	types, err := chooseTypes(b, c.Type)
	for _, d := range types {
		if len(c.sizes(b, d, ranks)) == 0 {
			return fmt.Errorf("%s of %s on %d ranks needs at least %d bytes, but the sizes from %d to %d stop short of that",
				c.Name, d.name, ranks, b.grain(d, ranks), c.MinBytes, c.MaxBytes)
		}
	}
	return err
}

func (c Config) sync() string { return cmp.Or(c.Sync, "flush") }

// pairs returns how many take part.
func (c Config) pairs(ranks int) int { return min(cmp.Or(c.Pairs, ranks), ranks/2) }

// percentiles returns those to report, in ascending order, or nil.
func (c Config) percentiles() []int {
	if len(c.Tail) == 0 && c.Percentiles {
		return []int{50, 90, 99}
	}
	return slices.Compact(slices.Sorted(slices.Values(c.Tail)))
}

// sizes are rounded down to whole grains, and dropped if that leaves nothing.
func (c Config) sizes(b *benchmark, d datatype, ranks int) (sizes []int) {
	switch b.sizing {
	case noData:
		return []int{0}
	case oneElement:
		return []int{d.bytes}
	}
	grain := b.grain(d, ranks)
	for size := c.MinBytes; size <= c.MaxBytes; size = max(1, 2*size) {
		if size == 0 || size >= grain {
			sizes = append(sizes, size-size%grain)
		}
	}
	return slices.Compact(sizes)
}

// largeBytes is the size above which OSU makes fewer iterations.
const largeBytes = 8192

func (c Config) counts(b *benchmark, size int) (iterations, warmup int) {
	small, large := [2]int{10000, 100}, [2]int{1000, 10}
	switch b.style {
	case stream:
		small, large = [2]int{100, 10}, [2]int{20, 2}
	case collective:
		small, large = [2]int{1000, 200}, [2]int{100, 10}
	}
	counts := small
	if size > largeBytes {
		counts = large
	}
	for i, given := range []int{c.Iterations, c.Warmup} {
		if given != Auto {
			counts[i] = given
		}
	}
	return counts[0], counts[1]
}
