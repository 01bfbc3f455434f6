package stagetest

import (
	"context"
	"errors"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/millrace-hpc/millrace/internal/stage"
	"github.com/millrace-hpc/millrace/sparse"
)

// Options say how closely a device must follow the contract's arithmetic.
type Options struct {
	// Tolerance, if not zero, lets an activation x be out by Tolerance × (1 + |x|).
	Tolerance float64
}

// Run runs the conformance suite. Each case opens a device, and closes it.
func Run[T sparse.Float](t *testing.T, open func(t *testing.T) stage.Device[T], options Options) {
	for _, c := range []struct {
		name string
		test func(*Rig[T])
	}{
		{"Info", info[T]},
		{"Patterns", patterns[T]},
		{"Functions", functions[T]},
		{"Activations", activations[T]},
		{"RowSteps", rowSteps[T]},
		{"ResidualBlocks", residualBlocks[T]},
		{"DyingInBlocks", dyingInBlocks[T]},
		{"Formulas", formulas[T]},
		{"Groups", groups[T]},
		{"Graphs", graphs[T]},
		{"NearTheReference", nearTheReference[T]},
		{"RowCounts", rowCounts[T]},
		{"Parts", parts[T]},
		{"Ranges", ranges[T]},
		{"DyingRows", dyingRows[T]},
		{"LateDrop", lateDrop[T]},
		{"FaintRows", faintRows[T]},
		{"NotFinite", notFinite[T]},
		{"BestClasses", bestClasses[T]},
		{"ReusedOut", reusedOut[T]},
		{"LargeJob", largeJob[T]},
		{"ConcurrentJobs", concurrentJobs[T]},
		{"Cancel", cancel[T]},
		{"Unload", unload[T]},
		{"Refusals", refusals[T]},
		{"MemoryFault", memoryFault[T]},
	} {
		t.Run(c.name, func(t *testing.T) { c.test(NewRig(t, open(t), options)) })
	}
}

// mixedWidth is the width of a mixed layer on both sides.
const mixedWidth = 45

// mixed returns layers that each need both kernels.
func (r *Rig[T]) mixed(count int) []*sparse.Layer {
	layers := make([]*sparse.Layer, count)
	for i := range layers {
		layers[i] = r.Layer(mixedWidth, Group{1, 16, 9}, Group{1, 13, 4}, Group{16, 1, 5})
	}
	return layers
}

// fading returns layers that kill a few more rows each, the faintest first.
func (r *Rig[T]) fading(count int) []*sparse.Layer {
	layers := r.mixed(count)
	for _, l := range layers {
		for j := range l.Out {
			_, weights := l.Column(j)
			for k := range weights {
				weights[k] = (0.5 + r.random.Float64()) / float64(len(weights))
			}
		}
		l.Bias = []float64{-0.6 / float64(count)}
	}
	return layers
}

func info[T sparse.Float](r *Rig[T]) {
	info := r.Device.Info()
	require.NotEmpty(r, info.Name)
	require.Positive(r, info.Depth)
	require.Positive(r, info.TileRows)
	r.Load(0, r.mixed(1)...)
	require.Positive(r, r.Device.BatchRows(0, 1))
}

func patterns[T sparse.Float](r *Rig[T]) {
	var ragged, oddBlocks []Group
	for sources := range 41 {
		ragged = append(ragged, Group{1, 1, sources})
	}
	for i, neurons := range []int{2, 4, 5, 7, 8, 9, 12, 13, 15, 17, 21, 24, 31, 37} {
		oddBlocks = append(oddBlocks, Group{1, neurons, 1 + 3*i})
	}
	for i, l := range []*sparse.Layer{
		r.Layer(1, Group{1, 1, 1}),
		r.Layer(1, Group{1, 70, 1}),
		r.Layer(300, Group{1, 1, 300}),
		r.Layer(9, Group{1, 20, 0}),
		r.Layer(64, Group{64, 1, 32}),
		r.Layer(50, ragged...),
		r.Layer(64, Group{4, 16, 32}),
		r.Layer(50, oddBlocks...),
		r.Layer(131, Group{1, 19, 131}),
		r.Layer(70, Group{2, 16, 33}, Group{1, 6, 64}, Group{9, 1, 65}, Group{1, 9, 0}, Group{3, 2, 1}),
		r.Layer(2500, Group{3, 8, 3}, Group{1100, 1, 2}),
	} {
		// A linear layer hides no sum behind a zero.
		l.Linear = true
		r.Load(i, l)
		rows := r.Dense(37, l.In)
		r.Check(r.Job(i, i+1, rows))
		r.Check(r.Job(i, i+1, Sparse(rows)))
	}
}

func functions[T sparse.Float](r *Rig[T]) {
	i := 0
	for _, bias := range [][]float64{nil, {math.Copysign(0, -1)}, {-0.3}, {0.3}, r.mixed(1)[0].Weight[:mixedWidth]} {
		for _, limit := range []float64{0, 0.7} {
			for _, linear := range []bool{false, true} {
				l := r.mixed(1)[0]
				l.Bias, l.Cap, l.Linear = bias, limit, linear
				r.Load(i, l)
				rows := r.Dense(5, mixedWidth)
				clear(rows.Row(2))
				r.Check(r.Job(i, i+1, rows))
				i++
			}
		}
	}
}

func rowCounts[T sparse.Float](r *Rig[T]) {
	r.Load(0, r.mixed(2)...)
	tile := r.Device.Info().TileRows
	r.Check(r.Job(0, 2))
	for _, count := range []int{0, 1, 3, tile - 1, tile, tile + 1, 3*tile + 17, 2} {
		rows := r.Dense(count, mixedWidth)
		r.Check(r.Job(0, 2, rows))
		r.Check(r.Job(0, 2, Sparse(rows)))
	}
}

func parts[T sparse.Float](r *Rig[T]) {
	r.Load(0, r.fading(3)...)
	var dense, sparse []stage.Rows[T]
	for _, count := range []int{0, 1, 70, 0, 33, 130, 2, 0} {
		rows := r.Dense(count, mixedWidth)
		dense, sparse = append(dense, rows), append(sparse, Sparse(rows))
	}
	r.Check(r.Job(0, 3, dense...))
	r.Check(r.Job(0, 3, sparse...))
}

// ranges runs every range of a network that narrows and widens.
func ranges[T sparse.Float](r *Rig[T]) {
	const first = 7
	widths := []int{20, 90, 11, 130, 33}
	for i, out := range widths[1:] {
		r.Load(first+i, r.Layer(widths[i], Group{1, 8, 6}, Group{out - 8, 1, 4}))
	}
	for i, width := range widths {
		for end := i + 1; end < len(widths); end++ {
			r.Check(r.Job(first+i, first+end, r.Dense(21, width)))
		}
	}
}

func dyingRows[T sparse.Float](r *Rig[T]) {
	const layers, count = 21, 300
	r.Load(0, r.fading(layers)...)
	rows := r.Dense(count, mixedWidth)
	alive := count
	for _, end := range []int{2, 9, layers} {
		left := r.Check(r.Job(0, end, Sparse(rows)))
		require.True(r, 0 < left && left < alive, "the case must lose some rows by layer %d", end)
		alive = left
	}

	job := r.Job(3, 12, rows)
	for _, job.DropFrom = range []int{0, 7, 11, 12, math.MaxInt} {
		for _, job.IDsOnly = range []bool{false, true} {
			require.Equal(r, job.DropFrom >= job.End, r.Check(job) == count)
		}
	}

	for i := range rows.Values {
		rows.Values[i] /= 20
	}
	require.Zero(r, r.Check(r.Job(0, layers, rows)), "every row must die")
}

// lateDrop has rows that die, and that a positive bias then revives.
func lateDrop[T sparse.Float](r *Rig[T]) {
	layers := r.fading(8)
	layers[4].Bias = []float64{0.25}
	r.Load(0, layers...)
	job := r.Job(0, 4, r.Dense(150, mixedWidth))
	require.Less(r, r.Check(job), 150)
	job.End, job.DropFrom = 8, 4
	require.Equal(r, 150, r.Check(job))
}

// faintRows has rows that live by one activation: small, subnormal or negative.
func faintRows[T sparse.Float](r *Rig[T]) {
	const width = 70
	identity := sparse.Identity(width)
	r.Load(0, identity, identity, identity)
	rows := r.Dense(2*width, width)
	clear(rows.Values)
	for j := range width {
		rows.Row(2 * j)[j] = []T{0.5, math.SmallestNonzeroFloat32, -1}[j%3]
	}
	require.Equal(r, width, r.Check(r.Job(0, 3, Sparse(rows))))
}

// notFinite checks that an infinity or a NaN reaches the neurons that read it
// and no others, as it would not if lists were padded with weights of zero.
func notFinite[T sparse.Float](r *Rig[T]) {
	layers := r.mixed(2)
	layers[1].Cap = 3
	r.Load(0, layers...)
	rows := r.Dense(2*mixedWidth, mixedWidth)
	clear(rows.Values)
	for j := range mixedWidth {
		rows.Row(2 * j)[j], rows.Row(2*j + 1)[j] = T(math.Inf(1)), T(math.NaN())
	}
	for _, job := range []stage.Job[T]{r.Job(0, 1, rows), r.Job(0, 2, rows)} {
		for _, job.IDsOnly = range []bool{false, true} {
			r.Check(job)
		}
		require.NotEmpty(r, job.Out.Overflowed)
	}
}

// bestClasses has ties at zero and at a cap, rows that die, infinities and NaNs.
func bestClasses[T sparse.Float](r *Rig[T]) {
	for i, l := range []*sparse.Layer{r.fading(1)[0], r.Layer(mixedWidth, Group{2, 1, 3}), r.Layer(mixedWidth, Group{90, 1, 3})} {
		l.Cap, l.Linear = float64(i%2), i == 2
		r.Load(i, l)
		rows := r.Dense(150, mixedWidth)
		rows.Row(3)[0], rows.Row(4)[1], rows.Row(5)[2] = T(math.Inf(1)), T(math.Inf(-1)), T(math.NaN())
		copy(rows.Row(6), slices.Repeat([]T{T(math.NaN())}, mixedWidth))
		job := r.Job(i, i+1, rows)
		job.IDsOnly = true
		for _, job.Top = range []int{1, 5, 22, 32} {
			if r.Device.Info().FindsBest(job.Top, l.Out) {
				r.Check(job)
			}
		}
	}
}

func reusedOut[T sparse.Float](r *Rig[T]) {
	r.Load(0, r.mixed(2)...)
	job := r.Job(0, 2, r.Dense(90, mixedWidth))
	*job.Out = Sparse(r.Dense(3, 7))
	r.Check(job)

	ids, values := &job.Out.IDs[0], &job.Out.Values[0]
	job.In[0] = r.Dense(20, mixedWidth)
	for _, job.IDsOnly = range []bool{true, false} {
		r.Check(job)
	}
	require.Same(r, ids, &job.Out.IDs[0])
	require.Same(r, values, &job.Out.Values[0])
}

func largeJob[T sparse.Float](r *Rig[T]) {
	const most = 20000
	l := r.Layer(3, Group{1, 5, 2}, Group{1, 1, 1})
	l.Bias = []float64{-0.4}
	r.Load(0, l)
	count := min(2*r.Device.BatchRows(0, 1)+3, most)
	head, tail := r.Dense(count/3, 3), r.Dense(count-count/3, 3)
	r.Check(r.Job(0, 1, head, tail))
	r.Check(r.Job(0, 1, Sparse(head), Sparse(tail)))
}

func concurrentJobs[T sparse.Float](r *Rig[T]) {
	r.Load(0, r.fading(5)...)
	var group errgroup.Group
	group.SetLimit(r.Device.Info().Depth)
	var jobs []stage.Job[T]
	for i := range 12 {
		jobs = append(jobs, r.Job(i%2, 3+i%3, r.Dense(1+r.random.IntN(200), mixedWidth)))
	}
	for _, job := range jobs {
		group.Go(func() error { return r.Try(job) })
	}
	require.NoError(r, group.Wait())
}

func cancel[T sparse.Float](r *Rig[T]) {
	const layers = 60
	r.Load(0, slices.Repeat(r.mixed(1), layers)...)
	job := r.Job(0, layers, r.Dense(100, mixedWidth))
	cause := errors.New("a peer failed")

	ctx, stop := context.WithCancelCause(r.Context())
	stop(cause)
	_, err := r.Device.Run(ctx, job)
	require.ErrorIs(r, err, cause)

	// A job that is cancelled part way may still win the race, and finish.
	for _, delay := range []time.Duration{20 * time.Microsecond, 2 * time.Millisecond} {
		ctx, stop := context.WithTimeoutCause(r.Context(), delay, cause)
		_, err := r.Device.Run(ctx, job)
		stop()
		if !errors.Is(err, cause) {
			require.NoError(r, err)
			require.NoError(r, r.compare(job))
		}
		r.Check(r.Job(0, 3, r.Dense(10, mixedWidth)))
	}
}

// unload follows the planner, which tries layers one at a time and then trades
// some for others.
func unload[T sparse.Float](r *Rig[T]) {
	for i, l := range r.mixed(4) {
		r.Load(i, l)
		r.Check(r.Job(i, i+1, r.Dense(9, mixedWidth)))
	}
	for _, i := range []int{0, 2} {
		require.NoError(r, r.Device.Unload(i))
	}
	r.Load(2, r.mixed(1)...)
	r.Load(4, r.Layer(mixedWidth, Group{200, 1, 3}))
	r.Check(r.Job(1, 5, r.Dense(70, mixedWidth)))
}
