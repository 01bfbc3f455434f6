package program_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/millrace-hpc/millrace/internal/program"
	"github.com/millrace-hpc/millrace/sparse"
)

type layer = program.Layer[*program.Matrix]

// lowered returns an identity of three neurons with a ReLU, after a change.
func lowered(t *testing.T, change func(*sparse.Layer)) *layer {
	l := sparse.Identity(3)
	l.Linear = false
	change(l)
	ops, err := l.Lower()
	require.NoError(t, err)
	return ops
}

// listing writes each block of some layers as a line.
func listing(layers ...*layer) (lines []string, _ error) {
	names := map[program.Kind]string{program.Product: "product", program.Map: "map", program.Normalize: "normalize", program.Softmax: "softmax"}
	for block, err := range program.Loaded(0, len(layers), func(i int) *layer { return layers[i] }) {
		if err != nil {
			return nil, err
		}
		line := fmt.Sprintf("%d-%d:", block.First, block.End)
		for _, op := range block.Ops {
			line += fmt.Sprintf(" %s %d→%d", names[op.Kind], op.Src, op.Dst)
		}
		lines = append(lines, line)
	}
	return lines, nil
}

func TestBlocksKeepWhatEnteredThem(t *testing.T) {
	norm := func(l *sparse.Layer) { l.LayerNorm, l.Epsilon = true, 1e-5 }
	lines, err := listing(
		lowered(t, func(l *sparse.Layer) { norm(l); l.Shift, l.Bias = []float64{-1e6}, []float64{1} }),
		lowered(t, func(l *sparse.Layer) { norm(l); l.Residual, l.Activation = 2, sparse.GELU }),
		lowered(t, func(*sparse.Layer) {}),
		lowered(t, func(l *sparse.Layer) { l.Residual, l.Softmax = 1, sparse.Probabilities }),
	)
	require.NoError(t, err)
	require.Equal(t, []string{
		"0-1: normalize 0→1 product 1→0 product 0→1",
		"1-3: normalize 0→1 product 1→2 map 2→2 product 2→1 map 0→1",
		"3-4: product 0→1 map 0→1 softmax 1→1",
	}, lines)
}

func TestBlocksRefuseLayersThatDoNotFit(t *testing.T) {
	plain, opener := lowered(t, func(*sparse.Layer) {}), lowered(t, func(l *sparse.Layer) { l.Residual = 2 })
	wider := lowered(t, func(l *sparse.Layer) { l.In = 4 })
	narrowing := lowered(t, func(l *sparse.Layer) { l.In, l.Residual = 4, 2 })
	for want, layers := range map[string][]*layer{
		"layer 2 is not loaded": {plain, nil},
		"layer 2: it takes 4 neurons, but the layer before it gives 3": {plain, wider},
		"layer 2 begins a residual block inside the one that layer 1":  {opener, opener},
		"that layer 2 begins, which lacks 1 more":                      {plain, opener},
		"layers 1 to 2 takes 4 neurons, but gives 3":                   {narrowing, plain},
	} {
		_, err := listing(layers...)
		require.ErrorContains(t, err, want)
	}
}

func TestKeepsZero(t *testing.T) {
	for want, changes := range map[bool][]func(*sparse.Layer){
		true: {
			func(l *sparse.Layer) { l.Bias = []float64{-1, 0, -2} },
			func(l *sparse.Layer) { l.Linear = true },
			func(l *sparse.Layer) {
				l.Activation, l.LayerNorm, l.Epsilon, l.Scale = sparse.GELU, true, 1, []float64{2}
			},
		},
		false: {
			func(l *sparse.Layer) { l.Bias = []float64{-1, 1, 0} },
			func(l *sparse.Layer) { l.Bias, l.Linear = []float64{-1}, true },
			func(l *sparse.Layer) { l.Bias, l.Activation = []float64{-1}, sparse.GELU },
			func(l *sparse.Layer) { l.Activation = sparse.Sigmoid },
			func(l *sparse.Layer) { l.LayerNorm = true },
			func(l *sparse.Layer) { l.Shift = []float64{1} },
			func(l *sparse.Layer) { l.Softmax = sparse.Probabilities },
		},
	} {
		for i, change := range changes {
			require.Equal(t, want, program.KeepsZero(lowered(t, change)), "case %d", i)
		}
	}
}

// Checkpoints store what comes of these.
func TestDigestsNeverChange(t *testing.T) {
	for want, change := range map[uint64]func(*sparse.Layer){
		0x20d26910f125d5ca: func(*sparse.Layer) {},
		0xa74ba806fcee9b6d: func(l *sparse.Layer) { l.Linear, l.Cap, l.Bias = true, 2, []float64{0.5} },
		0x48775aeea988d8d2: func(l *sparse.Layer) { l.Activation, l.Slope, l.Cap, l.Residual = sparse.LeakyReLU, 0.2, 6, 2 },
		0xe8926134e5dc39d8: func(l *sparse.Layer) { l.LayerNorm, l.Epsilon, l.Softmax = true, 1e-5, sparse.LogProbabilities },
		0x9ab30710b4ce7e5a: func(l *sparse.Layer) {
			l.Scale, l.Shift, l.Bias, l.Softmax = []float64{3}, []float64{-1e6}, []float64{1}, sparse.Probabilities
		},
	} {
		require.Equal(t, want, program.Digest(lowered(t, change)))
	}
}
