package files

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/millrace-hpc/millrace/sparse"
)

func TestStepsAreKeptInTheEarliestFormat(t *testing.T) {
	for name, c := range map[string]struct {
		format string
		change func(*sparse.Layer)
	}{
		"relu6":       {"1", func(l *sparse.Layer) { l.Linear, l.Cap = false, 6 }},
		"batch norm":  {"1", func(l *sparse.Layer) { l.Scale, l.Shift = []float64{2, 3}, []float64{0.1} }},
		"large mean":  {"3", func(l *sparse.Layer) { l.Shift, l.Weight = []float64{-1e9, 0.5}, []float64{0.3, 7} }},
		"gelu":        {"2", func(l *sparse.Layer) { l.Linear, l.Activation, l.Cap = false, sparse.GELU, 2 }},
		"leaky":       {"2", func(l *sparse.Layer) { l.Linear, l.Activation, l.Slope = false, sparse.LeakyReLU, 1.0/3 }},
		"layer norm":  {"2", func(l *sparse.Layer) { l.LayerNorm, l.Epsilon = true, 1e-5 }},
		"no epsilon":  {"2", func(l *sparse.Layer) { l.LayerNorm = true }},
		"residual":    {"2", func(l *sparse.Layer) { l.Residual = 2 }},
		"softmax":     {"2", func(l *sparse.Layer) { l.Softmax = sparse.Probabilities }},
		"log-softmax": {"2", func(l *sparse.Layer) { l.Softmax = sparse.LogProbabilities }},
	} {
		t.Run(name, func(t *testing.T) {
			written := sparse.Stack{sparse.Identity(2), sparse.Identity(2)}
			written[0].Bias, written[1].Bias = []float64{1}, []float64{2}
			c.change(written[0])
			want, err := sparse.Fuse(written[:1])
			require.NoError(t, err)

			folder := t.TempDir()
			for path, marked := range map[string][2]string{
				"net.safetensors": {"", `"millrace.format":"` + c.format + `"`},
				"net":             {manifestName, `{"format":` + c.format + `,`},
			} {
				path = filepath.Join(folder, path)
				require.NoError(t, WriteNetwork(t.Context(), path, written))
				stored, err := os.ReadFile(filepath.Join(path, marked[0]))
				require.NoError(t, err)
				require.Contains(t, string(stored), marked[1])

				network, err := OpenNetwork(path, Options{})
				require.NoError(t, err)
				var got sparse.Stack
				for l, err := range network.Layers(t.Context(), 0, 2) {
					require.NoError(t, err)
					got = append(got, l)
				}
				require.Equal(t, append(want, written[1]), got)
				require.NoError(t, network.Close())
			}
		})
	}
}

func TestAnUnfinishedBlockIsNotWritten(t *testing.T) {
	l := sparse.Identity(2)
	l.Residual = 2
	for _, name := range []string{"net.safetensors", "net", "net.tar.gz"} {
		path := filepath.Join(t.TempDir(), name)
		require.ErrorContains(t, WriteNetwork(t.Context(), path, sparse.Stack{l}), "end inside the residual block")
		_, err := os.Stat(path)
		require.ErrorIs(t, err, os.ErrNotExist)
	}
}

func TestBadStepsInAManifest(t *testing.T) {
	for fields, want := range map[string]string{
		`"activation":"elu"`:       `layer 1: activation "elu" is not relu, none`,
		`"softmax":"yes"`:          `layer 1: softmax "yes" is not probabilities`,
		`"softmax":true`:           "layers.softmax must be text in quotes",
		`"residual":-1`:            "layer 1: a residual block cannot have -1 layers",
		`"layer_norm_epsilon":-1`:  "layer 1: epsilon -1 is negative",
		`"activation":"gelu-tanh"`: "needs format 2",
		`"shift":-2000`:            "needs format 3",
	} {
		_, err := readManifest(strings.NewReader(`{"format":1,"layers":[{"in":1,"out":1,"bias":0,` + fields + `}]}`))
		require.ErrorContains(t, err, want)
	}
}

type namedStack struct {
	sparse.Stack
	names []string
}

func (s namedStack) Classes() []string { return s.names }

func TestClassNamesAreKept(t *testing.T) {
	names := make([]string, 3000) // far more than a packed header's spare room
	for i := range names {
		names[i] = fmt.Sprintf("<%d> \"\\\x1b é", i)
	}
	written := namedStack{sparse.Stack{sparse.Identity(len(names)), sparse.Identity(len(names))}, names}
	for _, name := range []string{"net.safetensors", "net", "net.tar.gz"} {
		path := filepath.Join(t.TempDir(), name)
		require.ErrorContains(t, WriteNetwork(t.Context(), path, namedStack{written.Stack, names[:2]}), "3000 output neurons have 2 names")
		require.NoError(t, WriteNetwork(t.Context(), path, written))
		for layers, want := range map[int][]string{0: names, 1: nil} {
			network, err := OpenNetwork(path, Options{Layers: layers})
			require.NoError(t, err)
			require.Equal(t, want, network.Classes())
			require.NoError(t, network.Close())
		}
	}
}
