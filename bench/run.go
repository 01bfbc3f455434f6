package bench

import (
	"context"
	"errors"
	"fmt"
	"io"
	"runtime"
	"slices"
	"time"

	"github.com/millrace-hpc/millrace/collectives"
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
	return runOnMPI(world, c).all(ctx, "mpi", table)
}

// Channel is like [MPI], for the data channel.
func Channel(ctx context.Context, group *collectives.Group, c Config, table io.Writer) (*Report, error) {
	if ctx == nil || group == nil {
		return nil, errors.New("a benchmark needs a context and a group, and one is nil")
	}
	if b := find(c.Name); b != nil && !b.OnChannel {
		return nil, fmt.Errorf("%s measures calls of package mpi that the channel lacks", c.Name)
	}
	return runOnChannel(group, c).all(ctx, "channel", table)
}

// A run is one rank's part in a benchmark.
type run struct {
	Config
	layer       layer
	rank, ranks int
	ready       time.Time // when the rank could first communicate

	comm  *mpi.Comm          // nil for the channel
	group *collectives.Group // nil for package mpi
	key   collectives.Key    // of the channel's collectives

	held  [][]byte // the buffers of the current size
	err   error    // from preparing a loop
	sized int      // bytes asked for
	dry   bool     // only add up sized
}

func runOnMPI(world *mpi.Comm, c Config) *run {
	return &run{Config: c, layer: mpiLayer(world), rank: world.Rank(), ranks: world.Size(), ready: time.Now(), comm: world}
}

func runOnChannel(group *collectives.Group, c Config) *run {
	key := group.Key("bench")
	return &run{Config: c, layer: channelLayer(group, key, c.Shared), rank: group.Rank(), ranks: group.Size(), ready: time.Now(), group: group, key: key}
}

func (r *run) all(ctx context.Context, api string, table io.Writer) (*Report, error) {
	if err := r.Check(r.ranks); err != nil {
		return nil, err
	}
	b := find(r.Name)
	types, err := chooseTypes(b, r.Type)
	if err != nil {
		return nil, err
	}
	if err := r.fits(types[0].find(b.name), slices.Max(r.sizes(b, types[0], r.ranks))); err != nil {
		return nil, err
	}
	if r.rank != 0 || table == nil {
		table = io.Discard
	}
	if b.style == startup { // which has no data, and is of interest for its slowest rank
		r.Validate, r.Full = false, true
	}
	report := r.newReport(b, api)
	if err := report.writeTitle(table, b); err != nil {
		return nil, err
	}
	for _, d := range types {
		if err := r.eachSize(ctx, d, report, table); err != nil {
			return nil, err
		}
	}
	if r.rank != 0 {
		return nil, nil
	}
	return report, nil
}

// eachSize adds the rows of one datatype to the report and the table.
func (r *run) eachSize(ctx context.Context, d datatype, report *Report, table io.Writer) error {
	if err := report.writeHeader(table, d); err != nil {
		return err
	}
	b := d.find(r.Name)
	for _, size := range r.sizes(b, d, r.ranks) {
		row := Row{Bytes: size}
		if b.sizing != noData {
			row.Type = d.name
		}
		if err := errors.Join(r.measure(ctx, &row, b), r.freeBuffers()); err != nil {
			return fmt.Errorf("%s at %d bytes: %w", b.name, size, err)
		}
		report.Rows = append(report.Rows, row)
		if err := report.writeRow(table, row); err != nil {
			return err
		}
	}
	return nil
}

// measure fills in a row that has its size.
func (r *run) measure(ctx context.Context, row *Row, b *benchmark) (err error) {
	if b.style == startup {
		took := microseconds(r.ready.Sub(r.Started))
		row.Iterations = 1
		return r.summarise(ctx, row, b, loop{}, timing{took, []float64{took}})
	}
	l := b.prepare(r, row.Bytes)
	if r.err != nil {
		return r.err
	}
	runtime.GC() // so that the collection which those buffers provoke is not timed

	iterations, warmup := r.counts(b, row.Bytes)
	var t timing
	for _, n := range []int{warmup, iterations} {
		if err := r.layer.barrier(ctx); err != nil {
			return err
		}
		if t, err = r.time(ctx, l, n, b.style == collective); err != nil {
			return err
		}
	}
	row.Iterations = iterations
	if l.overlap != nil {
		err = r.timeOverlap(ctx, row, b, l, t)
	} else {
		err = r.summarise(ctx, row, b, l, t)
	}
	if err == nil && l.finish != nil {
		err = l.finish()
	}
	return err
}
