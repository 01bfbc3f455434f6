//go:build cuda

package gpu

import (
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/millrace-hpc/millrace/gpu/internal/driver"
	"github.com/millrace-hpc/millrace/internal/program/layout"
	"github.com/millrace-hpc/millrace/internal/stage"
	"github.com/millrace-hpc/millrace/internal/stage/stagetest"
	"github.com/millrace-hpc/millrace/sparse"
)

var everyVariant = []variant{padded, staged, wideGather, narrowGather}

// A forced device computes every product with one variant, where that can be done at all.
type forced[T sparse.Float] struct {
	*device[T]
	variant variant
}

func (f forced[T]) Load(index int, l *layout.Layer) error {
	return f.load(index, l, func(_ *driver.Calls, m *layout.Matrix) choice {
		if len(m.Rest) == 0 || f.variant == staged && m.In*lineBytes > f.context.SharedBytes {
			return choice{variant: f.variants(m)[0]}
		}
		return choice{variant: f.variant}
	})
}

func openForced[T sparse.Float](t *testing.T, v variant) forced[T] {
	return forced[T]{openFirst[T](t).(*device[T]), v}
}

func inBothPrecisions(t *testing.T, single, double func(*testing.T)) {
	t.Run("float32", single)
	t.Run("float64", double)
}

func TestProductVariants(t *testing.T) {
	inBothPrecisions(t, productVariants[float32], productVariants[float64])
}

// An infinity or a NaN must pass through a stored weight of zero, and not through padding.
func productVariants[T sparse.Float](t *testing.T) {
	const width = 70
	for _, v := range everyVariant {
		t.Run(string(v), func(t *testing.T) {
			d := openForced[T](t, v)
			r := stagetest.NewRig[T](t, d, stagetest.Options{})
			l := r.Layer(width, group(1, 16, 9), group(150, 1, 21), group(3, 1, 0))
			for i := 0; i < len(l.Weight); i += 7 {
				l.Weight[i] = math.Copysign(0, l.Weight[i])
			}
			r.Load(0, l)
			require.Equal(t, v, d.layers[0].Weights().variant)
			rows := r.Dense(150, width)
			for i := range width / 2 {
				rows.Row(4 * i)[2*i] = T([]float64{math.Inf(1), math.Inf(-1), math.NaN()}[i%3])
				clear(rows.Row(4*i + 1))
			}
			require.Less(t, r.Check(r.Job(0, 1, rows)), 150, "some rows must die")
		})
	}
}

func TestDenseLayersArePadded(t *testing.T) {
	t.Setenv(disableVariable, "tuning")
	r, d := newRig(t, Options{}, 0)
	for i, c := range []struct {
		in, sources int
		want        variant
	}{{200, 100, padded}, {200, 60, padded}, {200, 20, staged}, {2000, 440, padded}, {2000, 200, wideGather}} {
		r.Load(i, r.Layer(c.in, group(32, 1, c.sources)))
		require.Equal(t, c.want, d.layers[i].Weights().variant, c)
	}

	// The first row's sums underflow to -0, and so does the bias. Padding would make them +0.
	l := r.Layer(200, group(32, 1, 100))
	l.Linear, l.Bias, l.Weight = true, []float64{-1e-60}, slices.Repeat([]float64{-1e-30}, len(l.Weight))
	r.Load(0, l)
	job := r.Job(0, 1, r.Dense(1, 200))
	job.DropFrom, job.In[0].Values = 1, slices.Repeat([]float32{1e-30}, 200)
	r.Check(job)
	require.True(t, math.Signbit(float64(job.Out.Values[0])))
}

// fewEntries returns sparse rows that have from none to most entries.
func fewEntries[T sparse.Float](r *stagetest.Rig[T], count, width, most int) stage.Rows[T] {
	rows := r.Dense(count, 2*most)
	b := &sparse.Batch[T]{Width: width, Start: []int64{0}}
	for i := range count {
		for k := range i % (most + 1) {
			b.Index, b.Value = append(b.Index, int32(k*(width/most)+i%(width/most))), append(b.Value, rows.Row(i)[2*k]-rows.Row(i)[2*k+1])
		}
		b.Start = append(b.Start, int64(len(b.Index)))
	}
	return stage.Rows[T]{Width: width, IDs: rows.IDs, Sparse: b}
}

func TestSparseRows(t *testing.T) {
	inBothPrecisions(t, sparseRowsCase[float32], sparseRowsCase[float64])
}

func sparseRowsCase[T sparse.Float](t *testing.T) {
	const in, out = 3000, 1100 // which is several spans
	d := openFirst[T](t).(*device[T])
	r := stagetest.NewRig[T](t, d, stagetest.Options{})
	first, second := r.Layer(in, group(2, 16, 700), group(out-32, 1, 40)), r.Layer(out, group(20, 1, 9))
	rows := fewEntries(r, 45, in, 40)
	rows.Sparse.Value[7], rows.Sparse.Value[90] = T(math.Inf(1)), T(math.NaN())

	for _, first.Activation = range []sparse.Activation{sparse.Tanh, sparse.ReLU} {
		r.Load(0, first, second)
		require.Greater(t, d.layers[0].Weights().bySource.mostEntries, 20.0)
		r.Check(r.Job(0, 2, rows))
	}
	require.Less(t, r.Check(r.Job(0, 1, rows, fewEntries(r, 3, in, 2))), 48, "an empty row must die")

	rows.Sparse.Index[5] = in
	_, err := d.Run(t.Context(), r.Job(0, 1, rows))
	require.ErrorIs(t, err, errBadIndex)
}

func TestAPreparedDeviceStartsWithGraphs(t *testing.T) {
	const layers = 50
	r, d := newRig(t, Options{}, 0)
	for i := range layers {
		r.Load(i, smallLayer(r))
	}
	_, err := d.Prepare(stage.Outlook{End: layers, Rows: 100})
	require.NoError(t, err)
	for _, rows := range []int{100, 70, 3} {
		require.Equal(t, 2*depth, d.graphs(), "a job that can't use a graph destroys it")
		r.Check(r.Job(0, layers, r.Dense(rows, 64)))
	}
	require.Equal(t, 2*depth, d.graphs())
}
