//go:build cuda

package gpu

import (
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/millrace-hpc/millrace/internal/stage"
	"github.com/millrace-hpc/millrace/internal/stage/stagetest"
	"github.com/millrace-hpc/millrace/sparse"
)

func (d *device[T]) graphs() (count int) {
	for _, e := range d.executors {
		for _, s := range e.series {
			if s.graph != (series{}).graph {
				count++
			}
		}
	}
	return count
}

// With this budget the copiers' buffers are small, so that a few hundred rows are several slices.
const slicingBudget = 2 << 20

// Each case is the widths of a network, whose lead-in ends where a buffer would change its width.
func TestSlicesOfEveryLeadIn(t *testing.T) {
	for _, c := range []struct {
		widths    []int
		layerNorm bool
		leadIn    int
	}{
		{[]int{40, 40}, false, 1},
		{[]int{40, 70, 40, 40}, false, 2},
		{[]int{40, 20, 70, 40}, false, 1},
		{[]int{40, 40, 40, 40}, true, 2},
		{[]int{40, 70, 40}, true, 0},
	} {
		r, d := newRig(t, Options{}, slicingBudget)
		layers := len(c.widths) - 1
		for i := range layers {
			l := r.Layer(c.widths[i], group(1, 16, 9), group(c.widths[i+1]-16, 1, 5))
			if l.Bias = []float64{-0.5}; c.layerNorm {
				l.LayerNorm, l.Epsilon = true, 1e-5
			}
			r.Load(i, l)
		}
		s, err := d.schedule(0, layers, 0)
		require.NoError(t, err)
		require.Len(t, s.leadIn(), c.leadIn, c.widths)

		a, b := r.Dense(333, 40), r.Dense(300, 40)
		r.Check(r.Job(0, layers, a, b))
		r.Check(r.Job(0, layers, stagetest.Sparse(a), stagetest.Sparse(b)))
		require.Positive(t, d.executors[0].sizes[inbox])
	}
}

func TestGraphsFollowTheJobs(t *testing.T) {
	const layers = 50
	r, d := newRig(t, Options{}, 0)
	for i := range layers {
		r.Load(i, smallLayer(r))
	}
	thrice := func(rows int) {
		for range 3 * depth {
			r.Check(r.Job(0, layers, r.Dense(rows, 64)))
		}
		require.Equal(t, 2*depth, d.graphs())
	}
	r.Check(r.Job(0, layers, r.Dense(3, 64)))
	require.Zero(t, d.graphs(), "a graph would not repay one job")
	thrice(3)
	thrice(40) // in new buffers
	thrice(2)
	r.Load(20, smallLayer(r))
	thrice(2)
}

func TestPinnedInputs(t *testing.T) {
	r, d := newRig(t, Options{}, 0)
	other, sharing := newRig(t, Options{}, 0)
	layer := r.Layer(512, group(8, 1, 40))
	r.Load(0, layer)
	other.Load(0, layer)
	rows := stagetest.Sparse(r.Dense(384, 512))
	d.Pin(rows.Sparse)
	sharing.Pin(rows.Sparse)
	require.Len(t, d.registered, 2)
	require.Equal(t, d.registered, sharing.registered)

	for _, buffer := range d.executors[0].copier.pinned {
		clear(buffer)
	}
	job := r.Job(0, 1, rows)
	job.IDsOnly = true
	r.Check(job)
	for _, buffer := range d.executors[0].copier.pinned {
		require.Zero(t, slices.Max(buffer[4<<10:]), "only offsets and the roster may pass through the buffers")
	}
	r.Check(r.Job(0, 1, rows, stagetest.Sparse(r.Dense(9, 512))))
	require.NoError(t, d.Close())
	other.Check(other.Job(0, 1, rows))
}

// The rows are spoilt after any check, as when a mapped file is overwritten.
func TestSpoiltInputsFailTheJob(t *testing.T) {
	r, d := newRig(t, Options{}, 0)
	r.Load(0, smallLayer(r))
	good := stagetest.Sparse(r.Dense(32, 64))
	run := func(spoil func(*sparse.Batch[float32])) error {
		b := &sparse.Batch[float32]{Width: 64, Start: slices.Clone(good.Sparse.Start), Index: slices.Clone(good.Sparse.Index), Value: good.Sparse.Value}
		spoil(b)
		_, err := d.Run(t.Context(), r.Job(0, 1, stage.Rows[float32]{Width: 64, IDs: good.IDs, Sparse: b}))
		return err
	}
	for _, index := range []int32{-1, 64, 1 << 27, math.MaxInt32, math.MinInt32} {
		require.ErrorIs(t, run(func(b *sparse.Batch[float32]) { b.Index[b.Start[31]] = index }), errBadIndex, index)
	}
	for _, row := range []int{0, 7, 32} {
		for _, offset := range []int64{-1, math.MinInt64, int64(len(good.Sparse.Index)) + 1, math.MaxInt64} {
			require.ErrorIs(t, run(func(b *sparse.Batch[float32]) { b.Start[row] = offset }), errBadOffsets, "%d at row %d", offset, row)
		}
	}
	require.ErrorIs(t, run(func(b *sparse.Batch[float32]) { b.Start[1] = b.Start[32] }), errBadOffsets)
	r.Check(r.Job(0, 1, good))
}

func TestDisabledPaths(t *testing.T) {
	t.Setenv(disableVariable, "graphs,pinning, handover")
	r, d := newRig(t, Options{}, 0)
	r.Load(0, slices.Repeat([]*sparse.Layer{smallLayer(r)}, 20)...)
	for range 3 * depth {
		r.Check(r.Job(0, 20, r.Dense(3, 64)))
	}
	require.Zero(t, d.graphs())
	d.Pin(&sparse.Batch[float32]{Value: make([]float32, leastPinned)})
	require.Empty(t, d.registered)
	_, err := d.Offer(d.Address(), 1, 64)
	require.ErrorIs(t, err, errHandoverDisabled)

	t.Setenv(disableVariable, "graph")
	_, err = Open[float32](firstDevice(t), Options{})
	require.ErrorContains(t, err, `MILLRACE_GPU_DISABLE names "graph"`)
}
