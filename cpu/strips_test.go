package cpu

import (
	"fmt"
	"math"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/millrace-hpc/millrace/internal/program/layout"
	"github.com/millrace-hpc/millrace/internal/stage/stagetest"
	"github.com/millrace-hpc/millrace/sparse"
)

func openRig[T sparse.Float](t *testing.T, options Options, caches layout.Caches) (*stagetest.Rig[T], *device[T]) {
	opened, err := Open[T](options)
	require.NoError(t, err)
	d := opened.(*device[T])
	d.caches = caches
	var want stagetest.Options
	if options.Kernel == "portable" {
		want.Tolerance = 1e-4
	}
	return stagetest.NewRig(t, opened, want), d
}

func TestStrips(t *testing.T) {
	for _, kernel := range Kernels() {
		for _, l1 := range []int{1 << 10, 32 << 10, 1 << 20} {
			t.Run(fmt.Sprint(kernel, "/", l1), func(t *testing.T) {
				caches := layout.Caches{L1: l1, L2: 8 << 10}
				checkStrips[float32](t, kernel, caches)
				checkStrips[float64](t, kernel, caches)
			})
		}
	}
}

// checkStrips has neurons that are in every strip, in few and in none, on every number of
// vectors. The layer is wide enough for a strip to hold a tile's double gap.
func checkStrips[T sparse.Float](t *testing.T, kernel string, caches layout.Caches) {
	const in = 1130
	r, d := openRig[T](t, Options{Threads: 3, Kernel: kernel}, caches)
	l := r.Layer(in, stagetest.Group{Count: 1, Neurons: 1, Sources: in}, stagetest.Group{Count: 21, Neurons: 1, Sources: 500},
		stagetest.Group{Count: 9, Neurons: 1, Sources: 2}, stagetest.Group{Count: 2, Neurons: 1}, stagetest.Group{Count: 1, Neurons: 8, Sources: 40})
	l.Linear = true
	r.Load(0, l)
	require.Greater(t, len(d.layers[0].Weights().parts), 2)
	require.Equal(t, []string{"block", "strip"}, stagetest.Analyzed(t, l).Weights().CPUKernels(caches))

	for _, count := range []int{1, 5, 9, 13, 17, 25, 33} {
		rows := r.Dense(count, in)
		rows.Row(count / 2)[count*31] = T(math.Inf(1))
		r.Check(r.Job(0, 1, rows))
	}
}

// Layers this large are cut into parts whatever the caches, and every kernel's parts are shared.
func TestThreadsShareFewRows(t *testing.T) {
	const width = 4608
	r, d := openRig[float32](t, Options{Threads: 4, Kernel: Kernels()[0]}, layout.Caches{L1: 32 << 10, L2: 1 << 20})
	layers := []*sparse.Layer{
		r.Layer(400, stagetest.Group{Count: width / 16, Neurons: 16, Sources: 100}),
		r.Layer(width, stagetest.Group{Count: 2200, Neurons: 1, Sources: 64}),
		r.Layer(2200, stagetest.Group{Count: 400, Neurons: 1, Sources: 500}),
	}
	layers[0].Residual, layers[0].LayerNorm, layers[0].Epsilon, layers[1].Activation = 3, true, 1e-5, sparse.GELU
	r.Load(0, layers...)
	for i, want := range []string{"block", "gather", "strip"} {
		require.Greater(t, len(d.layers[i].Weights().parts), 1)
		require.Equal(t, []string{want}, stagetest.Analyzed(t, layers[i]).Weights().CPUKernels(d.caches))
	}
	for _, count := range []int{1, 2, 1, 33} {
		require.Equal(t, count, r.Check(r.Job(0, 3, r.Dense(count, 400))))
	}
}
