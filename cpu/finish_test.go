package cpu

import (
	"math"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/millrace-hpc/millrace/internal/program/layout"
	"github.com/millrace-hpc/millrace/internal/stage/stagetest"
	"github.com/millrace-hpc/millrace/sparse"
)

// manyClasses returns a layer whose first neurons are one block, and whose others have two sources each.
func manyClasses(in, out int) *sparse.Layer {
	const block = layout.Band + 100
	l := &sparse.Layer{In: in, Out: out, Start: []int64{0}}
	for j := range out {
		first, gap := j%(in/2), 1+j/in%(in/2)
		if j < block {
			first, gap = 1, 1
		}
		// Few weights differ, so that scores tie.
		l.Source, l.Weight = append(l.Source, int32(first), int32(first+gap)), append(l.Weight, float64(j*j%89)/32-1, float64(j%13)/8-1)
		l.Start, l.Bias = append(l.Start, int64(len(l.Source))), append(l.Bias, -float64(j%7)/4)
	}
	return l
}

func TestBestOfManyClasses(t *testing.T) {
	onEveryKernel(t, checkWindows[float32], checkWindows[float64])
}

func checkWindows[T sparse.Float](t *testing.T, options Options) {
	const in, out = 1000, 4*layout.Band + 77
	r, d := openRig[T](t, options, usualCaches)
	l := manyClasses(in, out)
	for _, activation := range []string{"relu", "leaky-relu:0.25"} {
		require.NoError(t, l.SetActivation(activation))
		r.Load(0, l)
		require.True(t, d.layers[0].Weights().banded)
		// Whole numbers give the portable kernels the same ties.
		rows := r.Dense(5, in)
		for k, x := range rows.Values {
			rows.Values[k] = T(math.Round(float64(x)))
		}
		clear(rows.Values[:2*in])
		rows.Row(1)[400], rows.Row(3)[400] = 4, T(math.Inf(1))
		job := r.Job(0, 1, stagetest.Sparse(rows))
		r.Check(job)
		job.IDsOnly, job.Top = true, 5
		require.Equal(t, activation == "relu", r.Check(job) < 5, "a ReLU must drop the row of zeros")
		withRowKernel(t, d, l)
		r.Check(job)
	}
}

func TestBestClassesNeedNoTileOfThemAll(t *testing.T) {
	threadBytes := func(classes int) int {
		r, d := openRig[float32](t, Options{Threads: 1, Kernel: Kernels()[0]}, usualCaches)
		r.Load(0, manyClasses(1000, classes))
		job := r.Job(0, 1, r.Dense(1, 1000))
		job.IDsOnly, job.Top = true, 5
		_, err := d.Run(t.Context(), job)
		require.NoError(t, err)
		pool := <-d.threads
		defer func() { d.threads <- pool }()
		return pool.memory.dealt
	}
	require.Equal(t, threadBytes(2*layout.Window), threadBytes(5*layout.Window))
}
