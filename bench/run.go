package bench

import (
	"context"
	"errors"
	"fmt"
	"io"
	"runtime"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"
	"gonum.org/v1/gonum/stat"

	"github.com/millrace-hpc/millrace/collectives"
	"github.com/millrace-hpc/millrace/internal/raw"
	"github.com/millrace-hpc/millrace/mpi"
)

// MPI runs a benchmark on package mpi. Every rank calls it. Rank 0 writes the
// table as it goes, and gets the report; the others get nil. A nil table
// is not written.
func MPI(ctx context.Context, world *mpi.Comm, c Config, table io.Writer) (*Report, error) {
	if ctx == nil || world == nil {
		return nil, errors.New("a benchmark needs a context and a communicator, and one is nil")
	}
	if c.Shared {
		return nil, errors.New("shared buffers belong to the channel")
	}
	r := run{Config: c, comm: world, layer: newMPILayer(world), rank: world.Rank(), ranks: world.Size()}
	return r.all(ctx, "mpi", table)
}

// Channel is like [MPI], for the data channel.
func Channel(ctx context.Context, group *collectives.Group, c Config, table io.Writer) (*Report, error) {
	if ctx == nil || group == nil {
		return nil, errors.New("a benchmark needs a context and a group, and one is nil")
	}
	if err := c.Check(group.Size()); err != nil {
		return nil, err
	}
	if find(c.Name).needsMPI() {
		return nil, fmt.Errorf("%s measures calls of package mpi that the channel lacks", c.Name)
	}
	r := run{Config: c, layer: newChannelLayer(group, c), rank: group.Rank(), ranks: group.Size()}
	return r.all(ctx, "channel", table)
}

// A run is one rank's part in a benchmark.
type run struct {
	Config
	layer       layer
	comm        *mpi.Comm // nil for the channel
	rank, ranks int

	held  [][]byte // the buffers of the current size
	err   error    // from allocating them
	sized int      // bytes asked for
	dry   bool     // only add up sized
}

// A loop is the work of a benchmark at one size. Iteration i belongs to thread i%threads.
type loop struct {
	threads int
	bytes   int // that a step of a stream moves
	step    func(ctx context.Context, thread, i int) error
	// Around each step, outside its time, when validating:
	before func(thread, i int)
	after  func(thread, i int) error

	finish  func() error // if not nil, it follows the last step
	overlap *overlap     // nil unless the step is a nonblocking collective
}

// buffer returns memory whose pages exist, and whose floats are not subnormal, which would be slow.
func (r *run) buffer(size int) []byte {
	if r.sized += size; r.dry || size == 0 {
		return nil
	}
	buf, err := r.layer.alloc(size)
	if err != nil {
		r.err = err
		return nil
	}
	for i := range buf {
		buf[i] = 'a'
	}
	r.held = append(r.held, buf)
	return buf
}

func (r *run) buffers(n, size int) [][]byte {
	bufs := make([][]byte, n)
	for i := range bufs {
		bufs[i] = r.buffer(size)
	}
	return bufs
}

// fits refuses, before anything is measured, a size whose buffers exceed the host's memory.
func (r *run) fits(b *benchmark, size int) error {
	dry := *r
	dry.dry = true
	b.prepare(&dry, size)
	var host unix.Sysinfo_t
	if err := unix.Sysinfo(&host); err != nil {
		return err
	}
	if memory := int(host.Totalram) * int(host.Unit); dry.sized > memory {
		return fmt.Errorf("%s at %d bytes needs %d MiB a rank, but this host has %d MiB", b.name, size, dry.sized>>20, memory>>20)
	}
	return nil
}

func (r *run) all(ctx context.Context, api string, table io.Writer) (*Report, error) {
	if err := r.Check(r.ranks); err != nil {
		return nil, err
	}
	b := find(r.Name)
	sizes := r.sizes(b, r.ranks)
	if err := r.fits(b, slices.Max(sizes)); err != nil {
		return nil, err
	}
	if r.rank != 0 || table == nil {
		table = io.Discard
	}
	report := r.newReport(b, api)
	if err := report.writeHeader(table); err != nil {
		return nil, err
	}
	for _, size := range sizes {
		row, err := r.one(ctx, b, size)
		if err != nil {
			return nil, fmt.Errorf("%s at %d bytes: %w", b.name, size, err)
		}
		report.Rows = append(report.Rows, row)
		if err := report.writeRow(table, row); err != nil {
			return nil, err
		}
	}
	if r.rank != 0 {
		return nil, nil
	}
	return report, nil
}

func (r *run) one(ctx context.Context, b *benchmark, size int) (row Row, err error) {
	l := b.prepare(r, size)
	defer func() {
		for _, buf := range r.held {
			err = errors.Join(err, r.layer.free(buf))
		}
		r.held = nil
	}()
	if r.err != nil {
		return Row{}, r.err
	}
	runtime.GC() // so that the collection which those buffers provoke is not timed

	iterations, warmup := r.counts(b, size)
	var t timing
	for _, n := range []int{warmup, iterations} {
		if err := r.layer.barrier(ctx); err != nil {
			return Row{}, err
		}
		if t, err = r.time(ctx, l, n, b.style == collective); err != nil {
			return Row{}, err
		}
	}
	row = Row{Bytes: size, Iterations: iterations}
	switch {
	case l.overlap != nil:
		err = r.timeOverlap(ctx, &row, b, l, t)
	case b.style == collective:
		err = r.summariseRanks(ctx, &row, b, t)
	case b.inPairs():
		err = r.summarisePairs(ctx, &row, t)
	default:
		r.summarise(&row, t, func(microseconds float64) float64 {
			return map[style]float64{pingPong: microseconds / 2, oneSided: microseconds, stream: float64(l.bytes) / microseconds}[b.style]
		})
	}
	if err == nil && l.finish != nil {
		err = l.finish()
	}
	return row, err
}

// summarisePairs does as OSU: all the pairs' messages, over the senders' average time.
func (r *run) summarisePairs(ctx context.Context, row *Row, t timing) error {
	all, err := r.fromEachRank(ctx, t.mean)
	pairs := r.pairs(r.ranks)
	t.mean = stat.Mean(all[:pairs], nil)
	r.summarise(row, t, func(microseconds float64) float64 { return float64(pairs*r.Window*row.Bytes) / microseconds })
	row.Rate = new(float64(pairs*r.Window) / t.mean * 1e6)
	return err
}

func (r *run) fromEachRank(ctx context.Context, figure float64) ([]float64, error) {
	all := make([]float64, r.ranks)
	return all, r.layer.allgather(ctx, raw.Bytes([]float64{figure}), raw.Bytes(all))
}

// A timing is in microseconds an iteration.
type timing struct {
	mean float64
	each []float64 // nil unless some column needs it
}

// time makes n iterations. It reads the clock around each only if it must,
// since that takes a tenth of a small ping-pong.
func (r *run) time(ctx context.Context, l loop, n int, fenced bool) (timing, error) {
	var t timing
	if r.Full || r.Percentiles {
		t.each = make([]float64, n)
	}
	singly := fenced || r.Validate || t.each != nil
	spent := make([]time.Duration, l.threads)
	work := func(ctx context.Context, thread int) error {
		epoch := time.Now()
		if !singly {
			for i := thread; i < n; i += l.threads {
				if err := l.step(ctx, thread, i); err != nil {
					return err
				}
			}
			spent[thread] = time.Since(epoch)
			return nil
		}
		for i := thread; i < n; i += l.threads {
			took, err := r.timeStep(ctx, l, thread, i, fenced, epoch)
			if err != nil {
				return err
			}
			if spent[thread] += took; t.each != nil {
				t.each[i] = microseconds(took)
			}
		}
		return nil
	}

	var err error
	if l.threads == 1 {
		err = work(ctx, 0)
	} else {
		group, ctx := errgroup.WithContext(ctx)
		for thread := range l.threads {
			group.Go(func() error { return work(ctx, thread) })
		}
		err = group.Wait()
	}
	for _, d := range spent {
		t.mean += microseconds(d) / float64(n)
	}
	return t, err
}

// timeStep measures from an epoch because time.Since reads one clock, and time.Now two.
func (r *run) timeStep(ctx context.Context, l loop, thread, i int, fenced bool, epoch time.Time) (time.Duration, error) {
	if r.Validate {
		l.before(thread, i)
	}
	if fenced {
		if err := r.layer.barrier(ctx); err != nil {
			return 0, err
		}
	}
	start := time.Since(epoch)
	err := l.step(ctx, thread, i)
	took := time.Since(epoch) - start
	if err == nil && r.Validate {
		err = l.after(thread, i)
	}
	return took, err
}

func microseconds(d time.Duration) float64 { return float64(d) / float64(time.Microsecond) }

// summarise fills in a row from one rank's iterations, in the unit that convert gives.
func (r *run) summarise(row *Row, t timing, convert func(microseconds float64) float64) {
	row.Average = convert(t.mean)
	slices.Sort(t.each)
	if r.Full {
		fastest, slowest := convert(t.each[0]), convert(t.each[len(t.each)-1])
		row.Min, row.Max = new(min(fastest, slowest)), new(max(fastest, slowest))
	}
	if r.Percentiles {
		at := func(p float64) *float64 { return new(convert(stat.Quantile(p, stat.Empirical, t.each, nil))) }
		row.P50, row.P90, row.P99 = at(0.5), at(0.9), at(0.99)
	}
}

// summariseRanks does as OSU: the least and greatest are of the ranks' averages,
// and the rest are averaged over the ranks.
func (r *run) summariseRanks(ctx context.Context, row *Row, b *benchmark, t timing) (err error) {
	r.summarise(row, t, func(microseconds float64) float64 { return microseconds })
	var all []float64
	for _, figure := range []*float64{row.Compute, row.PureComm, row.P50, row.P90, row.P99, &row.Average} {
		if figure == nil {
			continue
		}
		if all, err = r.fromEachRank(ctx, *figure); err != nil {
			return err
		}
		*figure = stat.Mean(all, nil)
	}
	if r.Full {
		row.Min, row.Max = new(slices.Min(all)), new(slices.Max(all))
	}
	if b.bus != nil {
		array := row.Bytes
		if b.spread {
			array *= r.ranks
		}
		row.AlgBW = new(float64(array) / row.Average / 1e3)
		row.BusBW = new(*row.AlgBW * b.bus(float64(r.ranks)))
	}
	return nil
}
