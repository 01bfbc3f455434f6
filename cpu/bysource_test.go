package cpu

import (
	"fmt"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/millrace-hpc/millrace/internal/program/layout"
	"github.com/millrace-hpc/millrace/internal/raw"
	"github.com/millrace-hpc/millrace/internal/stage"
	"github.com/millrace-hpc/millrace/internal/stage/stagetest"
	"github.com/millrace-hpc/millrace/sparse"
)

var usualCaches = layout.Caches{L1: 32 << 10, L2: 1 << 20}

// onEveryKernel runs a test on each instruction set, in both precisions.
func onEveryKernel(t *testing.T, single, double func(*testing.T, Options)) {
	for _, kernel := range testedKernels() {
		t.Run(kernel+"/float32", func(t *testing.T) { single(t, Options{Threads: 3, Kernel: kernel}) })
		t.Run(kernel+"/float64", func(t *testing.T) { double(t, Options{Threads: 3, Kernel: kernel}) })
	}
}

// thinned zeroes all but about one in n of some rows' values, and makes some of the others negative.
func thinned[T sparse.Float](rows stage.Rows[T], n int) stage.Rows[T] {
	random := rand.New(rand.NewPCG(3, uint64(n)))
	for k := range rows.Values {
		if rows.Values[k] = 0; random.IntN(n) == 0 {
			rows.Values[k] = T(random.NormFloat64() + 0.5)
		}
	}
	return rows
}

func tiniest[T sparse.Float]() T {
	x := T(1)
	for x/2 > 0 {
		x /= 2
	}
	return x
}

// withRowKernel has layer 0, which is loaded, take all the rows that it can by row.
func withRowKernel[T sparse.Float](t testing.TB, d *device[T], l *sparse.Layer) *bySource[T] {
	p := d.layers[0].Weights()
	p.bySource = newBySource[T](stagetest.Analyzed(t, l).Weights().BySource(d.caches, raw.Size[T]()), &d.weights, true)
	p.bySource.copyFrom(p)
	force(p.bySource, byRow)
	return p.bySource
}

// force has one method take every tile for which there is a choice.
func force[T sparse.Float](b *bySource[T], m method) {
	b.estimate = func(layout.Rows, int) (float64, float64) {
		cycles := [2]float64{1e9, 1e9}
		cycles[m] = 1
		return cycles[byTile], cycles[byRow]
	}
}

func TestRowKernel(t *testing.T) { onEveryKernel(t, checkRowKernel[float32], checkRowKernel[float64]) }

// checkRowKernel copies weights from each kind of panel, into masks and lists of one piece and of several.
func checkRowKernel[T sparse.Float](t *testing.T, options Options) {
	r, d := openRig[T](t, options, usualCaches)
	for i, c := range []struct {
		in     int
		groups []stagetest.Group
		masks  bool
	}{
		{40, []stagetest.Group{{Count: 1, Neurons: 1261, Sources: 40}}, true},
		{300, []stagetest.Group{{Count: 37, Neurons: 1, Sources: 200}, {Count: 1, Neurons: 14, Sources: 150}, {Count: 2, Neurons: 1}}, true},
		{1100, []stagetest.Group{{Count: 70, Neurons: 1, Sources: 20}, {Count: 1, Neurons: 6, Sources: 90}, {Count: 1, Neurons: 1}}, false},
		{50, []stagetest.Group{{Count: 601, Neurons: 1, Sources: 8}}, true},
		{200, []stagetest.Group{{Count: 9000, Neurons: 1, Sources: 3}}, false},
	} {
		l := r.Layer(c.in, c.groups...)
		l.Linear, l.Cap = i%2 == 0, float64(i/2)
		r.Load(0, l)
		require.Equal(t, c.masks, withRowKernel(t, d, l).Masks)
		for _, count := range []int{1, 35} {
			rows := thinned(r.Dense(count, c.in), 8)
			r.Check(r.Job(0, 1, rows))
			r.Check(r.Job(0, 1, stagetest.Sparse(rows)))
		}

		// A product that underflows leaves a sum of -0, which a skipped zero would have turned into 0.
		odd := thinned(r.Dense(5, c.in), 8)
		clear(odd.Values[:2*c.in])
		odd.Row(1)[0], odd.Row(2)[1], odd.Row(3)[2] = tiniest[T](), T(math.Inf(-1)), T(math.NaN())
		for _, count := range []int{2, 5} {
			some := stage.Rows[T]{Width: c.in, IDs: odd.IDs[:count], Values: odd.Values[:count*c.in]}
			r.Check(r.Job(0, 1, some))
			r.Check(r.Job(0, 1, stagetest.Sparse(some)))
		}
		// These rows are too full to be listed.
		r.Check(r.Job(0, 1, thinned(r.Dense(32, c.in), 1)))
	}
}

// The portable kernels round in their own way, so only their own bits can show that both methods agree.
func TestBothMethodsGiveTheSameBits(t *testing.T) {
	r, d := openRig[float32](t, Options{Threads: 1, Kernel: "portable"}, usualCaches)
	for _, sources := range []int{4, 200} {
		l := r.Layer(300, stagetest.Group{Count: 300, Neurons: 1, Sources: sources})
		r.Load(0, l)
		b, rows := withRowKernel(t, d, l), thinned(r.Dense(9, 300), 3)
		jobs := []stage.Job[float32]{r.Job(0, 1, rows), r.Job(0, 1, rows)}
		for m, job := range jobs {
			force(b, method(m))
			r.Check(job)
		}
		require.Equal(t, jobs[byTile].Out, jobs[byRow].Out)
	}
}

// Hidden layers meet tiles from which rows have died, and a residual block needs its inputs again.
func TestHiddenLayersSkipZerosOnceThatPays(t *testing.T) {
	const width = 384
	r, d := openRig[float32](t, Options{Threads: 2, Kernel: Kernels()[0]}, usualCaches)
	dense := func() *sparse.Layer { return r.Layer(width, stagetest.Group{Count: 1, Neurons: width, Sources: width}) }
	layers := []*sparse.Layer{sparse.Identity(width), dense()}
	layers[0].Linear, layers[0].Bias, layers[1].Residual = false, []float64{-1}, 1
	r.Load(0, layers...)
	b := d.layers[1].Weights().bySource
	b.estimate = func(rows layout.Rows, _ int) (float64, float64) { return b.Cycles(rows, 2) } // as with AVX-512

	full := r.Dense(lanes[float32](), width)
	fill(full.Values, 2)
	for range 8 {
		_, err := d.Run(t.Context(), r.Job(0, 2, full))
		require.NoError(t, err)
	}
	require.False(t, b.copied.Load())
	require.Less(t, r.Check(r.Job(0, 2, thinned(r.Dense(260, width), 60))), 260)
	require.True(t, b.copied.Load())
}

func TestSparseInputsNeedNoTile(t *testing.T) {
	threadBytes := func(features int, limit float64) int {
		r, d := openRig[float32](t, Options{Threads: 1, Kernel: Kernels()[0]}, usualCaches)
		r.Load(0, r.Layer(features, stagetest.Group{Count: 8, Neurons: 1, Sources: features / 10}))
		d.LimitBySource(limit)
		rows := stagetest.Sparse(thinned(r.Dense(3, features), features/20))
		r.Check(r.Job(0, 1, rows))
		pool := <-d.threads
		defer func() { d.threads <- pool }()
		if b := d.layers[0].Weights().bySource; limit == 0 {
			require.False(t, b.copied.Load())
		}
		return pool.memory.dealt + len(pool.found.index)
	}
	require.Equal(t, threadBytes(4000, 1e9), threadBytes(40_000, 1e9))
	require.Greater(t, threadBytes(4000, 0), 4000*slotBytes)
}

func TestCopiesStayWithinTheirPlan(t *testing.T) {
	for _, g := range []stagetest.Group{{Count: 1, Neurons: 300, Sources: 500}, {Count: 1100, Neurons: 1, Sources: 60}, {Count: 50, Neurons: 1, Sources: 9}} {
		t.Run(fmt.Sprint(g), func(t *testing.T) {
			r, d := openRig[float64](t, Options{Threads: 1}, usualCaches)
			l := r.Layer(500, g)
			r.Load(0, l)
			before := d.weights.dealt
			b := withRowKernel(t, d, l)
			require.LessOrEqual(t, d.weights.dealt-before, b.Bytes())

			d.LimitBySource(slack * float64(b.Bytes()))
			require.True(t, d.layers[0].Weights().bySource.copied.Load())
			d.LimitBySource(float64(b.Bytes()) / 2)
			require.Empty(t, d.layers[0].Weights().bySource.parts)
		})
	}
}

// The estimates favour the wrong method, and later the machine changes.
func TestARaceFindsTheFasterMethod(t *testing.T) {
	var r race
	cycles := [2]float64{byTile: 1, byRow: 2}
	for _, times := range [][2]float64{{byTile: 1.3, byRow: 1}, {byTile: 0.5, byRow: 1}} {
		spent, least := 0.0, 0.0
		for i := range 2000 {
			m := r.begin(cycles).method
			interruption := float64(i % 97 / 96 * 100)
			r.record(m, (times[m]+interruption)/cycles[m])
			spent, least = spent+times[m], least+min(times[byTile], times[byRow])
		}
		require.Less(t, spent, 1.05*least)
	}
}
