package pipeline

import (
	"context"
	"iter"
	"math"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/millrace-hpc/millrace/sparse"
	"github.com/millrace-hpc/millrace/sparse/files"
	"github.com/millrace-hpc/millrace/sparse/generate"
)

// spoiled is a user's type that embeds ours, and changes the batches that it gives.
type spoiled struct {
	*files.Inputs[float32]
	spoil func(*sparse.Batch[float32]) *sparse.Batch[float32]
}

func (s spoiled) Slice(first, end int) (*sparse.Batch[float32], error) {
	return s.spoil(column(4, make([]float32, end-first)...)), nil
}

// standIn embeds a nil pointer to ours.
type standIn struct{ spoiled }

func (standIn) Dims() (rows, width int) { return 3, 4 }

// negative claims fewer rows than none.
type negative struct{ sparse.Inputs[float32] }

func (negative) Dims() (rows, width int) { return -1, 4 }

func packedInputs(t *testing.T, rows, width int) *files.Inputs[float32] {
	path := filepath.Join(t.TempDir(), "inputs.safetensors")
	require.NoError(t, files.WriteInputs(t.Context(), path, randomInputs[float32](t, rows, width)))
	inputs, err := files.OpenInputs[float32](path, width, files.Options{})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, inputs.Close()) })
	return inputs
}

func TestOnlyOurOwnInputsSkipValidation(t *testing.T) {
	packed := packedInputs(t, 3, 4)
	generated, err := generate.Inputs[float32](3, 4, 1)
	require.NoError(t, err)
	alreadyValidated := func(inputs sparse.Inputs[float32]) bool {
		in, _ := checkInputs(inputs, 4)
		return in.valid
	}
	require.True(t, alreadyValidated(packed))
	require.True(t, alreadyValidated(generated))
	for _, inputs := range []sparse.Inputs[float32]{
		column(4, 1), spoiled{Inputs: packed}, &spoiled{Inputs: packed}, struct{ *files.Inputs[float32] }{packed},
		standIn{},
	} {
		require.False(t, alreadyValidated(inputs), "%T", inputs)
	}
}

func TestBadInputsFailOnlyTheirCall(t *testing.T) {
	type batch = *sparse.Batch[float32]
	// entry gives the last row one entry.
	entry := func(index int32, value float32) func(batch) batch {
		return func(b batch) batch {
			b.Start[len(b.Start)-1], b.Index, b.Value = 1, []int32{index}, []float32{value}
			return b
		}
	}
	faults := map[string]func(batch) batch{
		"index 4 is outside 0..3":     entry(4, 1),
		"index -1 is outside 0..3":    entry(-1, 1),
		"the value at index 0 is NaN": entry(0, float32(math.NaN())),
		"offsets 0 to 9 are no range": func(b batch) batch { b.Start[1] = 9; return b },
		"gave a nil batch":            func(batch) batch { return nil },
		"gave a batch of 0 × 4":       func(b batch) batch { b.Start = nil; return b },
		"× 9 for rows":                func(b batch) batch { b.Width = 9; return entry(8, 1)(b) },
	}
	packed := packedInputs(t, 100, 4)
	r := rig[float32]{ranks: 2, network: sparse.Stack{diagonal(4, 1, 0), diagonal(4, 1, 0)}}
	r.run(t, func(ctx context.Context, p *Pipeline[float32]) {
		refuses := func(inputs sparse.Inputs[float32], want string) {
			_, err := p.Infer(ctx, inputs)
			require.ErrorContains(t, err, want)
			out, err := p.Infer(ctx, column(4, 0, 3))
			require.NoError(t, err)
			require.Equal(t, []int{1}, out.Live)
		}
		for want, spoil := range faults {
			refuses(spoiled{packed, spoil}, want)
		}
		refuses(negative{}, "claim to have -1 rows")
		refuses(batch(nil), "the inputs cannot be nil")
		refuses(spoiled{packed, func(batch) batch { runtime.Goexit(); return nil }}, "ended the goroutine")
	})
	for want, spoil := range faults {
		r.options.Sample = spoiled{packed, spoil}
		require.ErrorContains(t, r.try(t, func(context.Context, *Pipeline[float32]) {}), want)
	}
}

// A scripted network claims a length, and gives its layers whatever it is asked for.
type scripted struct {
	length int
	layers iter.Seq2[*sparse.Layer, error]
}

func (s scripted) Len() int { return s.length }

func (s scripted) Layers(context.Context, int, int) iter.Seq2[*sparse.Layer, error] { return s.layers }

func TestBadNetworksAreRefused(t *testing.T) {
	endless := func(l *sparse.Layer) iter.Seq2[*sparse.Layer, error] {
		return func(yield func(*sparse.Layer, error) bool) {
			for yield(l, nil) {
			}
		}
	}
	outside := diagonal(4, 1, 0)
	outside.Source[3] = 4
	for want, network := range map[string]scripted{
		"the network has no layers": {-1, nil},
		"gave 0 layers":             {1, func(func(*sparse.Layer, error) bool) {}},
		"gave too many layers":      {1, endless(diagonal(4, 1, 0))},
		"layer 1: it is nil":        {1, endless(nil)},
		"index 4 is outside 0..3":   {1, endless(outside)},
		"panic: no layers today":    {1, func(func(*sparse.Layer, error) bool) { panic("no layers today") }},
	} {
		r := rig[float32]{ranks: 2, network: network}
		require.ErrorContains(t, r.try(t, func(context.Context, *Pipeline[float32]) {}), want)
	}
}
