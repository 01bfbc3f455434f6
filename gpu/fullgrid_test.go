//go:build cuda

package gpu

import (
	"bytes"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/millrace-hpc/millrace/cpu"
	"github.com/millrace-hpc/millrace/internal/kernel/topk"
	"github.com/millrace-hpc/millrace/internal/raw"
	"github.com/millrace-hpc/millrace/internal/stage"
	"github.com/millrace-hpc/millrace/internal/stage/stagetest"
	"github.com/millrace-hpc/millrace/sparse"
)

// TestFullGrids compares with package cpu, byte for byte, on eight tiles or more for each multiprocessor. On
// a large GPU that is the most that a piece may have, so every kernel that can stride its grid does.
func TestFullGrids(t *testing.T) { inBothPrecisions(t, fullGrids[float32], fullGrids[float64]) }

func fullGrids[T sparse.Float](t *testing.T) {
	host, err := cpu.Open[T](cpu.Options{})
	require.NoError(t, err)
	defer host.Close()
	if host.Info().Rounding != "" {
		t.Skip("this CPU has no kernels that promise a GPU's bits")
	}
	const wide, narrow = 2000, 96 // the first is too wide to be staged
	for _, v := range everyVariant {
		t.Run(string(v), func(t *testing.T) {
			d := openForced[T](t, v)
			r := stagetest.NewRig[T](t, d, stagetest.Options{})
			layers := []*sparse.Layer{
				r.Layer(wide, group(2, 16, 40), group(narrow-32, 1, 30)),
				r.Layer(narrow, group(300, 1, 6)),
				r.Layer(300, group(narrow, 1, 20)),
				r.Layer(narrow, group(6, 16, 9)),
				r.Layer(narrow, group(40, 1, 12)),
			}
			layers[1].Residual, layers[1].LayerNorm, layers[1].Epsilon, layers[1].Activation = 2, true, 1e-5, sparse.GELU
			layers[4].Linear, layers[4].Softmax = true, sparse.Probabilities
			for i, l := range layers {
				for _, device := range []stage.Device[T]{host, d} {
					require.NoError(t, device.Load(i, stagetest.Analyzed(t, l)))
				}
			}

			count := min(256*d.context.Processors, maxBatchRows) - 5
			few, dense := fewEntries(r, count, wide, 20), r.Dense(count, narrow)
			require.Less(t, sameAsHost(t, host, d, r.Job(0, 1, few)), count, "some rows must die")
			best, values := r.Job(0, len(layers), few), r.Job(1, len(layers), dense)
			best.DropFrom, values.DropFrom = len(layers)-1, len(layers)-1 // a softmax revives dead rows
			best.IDsOnly, best.Top = true, 3
			sameAsHost(t, host, d, best)
			d.layers[0].Weights().bySource = nil // so that the same rows are scattered into tiles
			sameAsHost(t, host, d, r.Job(0, 1, few))
			sameAsHost(t, host, d, values)
		})
	}
}

// sameAsHost returns the number of rows that came out.
func sameAsHost[T sparse.Float](t *testing.T, host, device stage.Device[T], job stage.Job[T]) int {
	t.Helper()
	_, err := device.Run(t.Context(), job)
	require.NoError(t, err)
	got, want, top := job.Out, new(stage.Rows[T]), job.Top
	job.Out, job.IDsOnly, job.Top = want, false, 0
	_, err = host.Run(t.Context(), job)
	require.NoError(t, err)
	if top > 0 {
		want.Best, want.Values = topk.Find(want.Values, want.Width, top), nil
	}
	require.NotEmpty(t, want.IDs)
	require.True(t, slices.Equal(want.IDs, got.IDs), "the live rows differ")
	require.True(t, bytes.Equal(raw.Bytes(want.Values), raw.Bytes(got.Values)), "the activations differ")
	require.True(t, slices.Equal(want.Best.Classes, got.Best.Classes), "the best classes differ")
	require.True(t, bytes.Equal(raw.Bytes(want.Best.Scores), raw.Bytes(got.Best.Scores)), "the best scores differ")
	return len(got.IDs)
}
