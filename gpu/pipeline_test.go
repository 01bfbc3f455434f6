//go:build cuda && standin

package gpu_test

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/millrace-hpc/millrace"
	"github.com/millrace-hpc/millrace/sparse"
	"github.com/millrace-hpc/millrace/sparse/files"
	"github.com/millrace-hpc/millrace/sparse/generate"
)

// ownInputs is a user's type, of which a pipeline knows nothing.
type ownInputs struct{ *sparse.Batch[float32] }

func TestAnIndexOutOfRangeNeverReachesTheDevice(t *testing.T) {
	double := &sparse.Layer{In: 1, Out: 1, Start: []int64{0, 1}, Source: []int32{0}, Weight: []float64{2}}
	p, err := millrace.Open(t.Context(), sparse.Stack{double}, millrace.Options[float32]{Device: millrace.CUDA})
	require.NoError(t, err)
	infer := func(index int32) (*sparse.Output[float32], error) {
		return p.Infer(t.Context(), ownInputs{&sparse.Batch[float32]{Width: 1, Start: []int64{0, 1}, Index: []int32{index}, Value: []float32{3}}})
	}
	for _, index := range []int32{-1, 1, 1 << 30} {
		_, err := infer(index)
		require.ErrorContains(t, err, "is outside 0..0")
	}
	out, err := infer(0)
	require.NoError(t, err)
	require.Equal(t, []float32{6}, out.Values)
	require.NoError(t, p.Close())
}

func TestPackedInputsArePinned(t *testing.T) {
	path := filepath.Join(t.TempDir(), "inputs.safetensors")
	rows, err := generate.Inputs[float32](600, 1024, 1)
	require.NoError(t, err)
	require.NoError(t, files.WriteInputs(t.Context(), path, rows))
	inputs, err := files.OpenInputs[float32](path, 1024, files.Options{})
	require.NoError(t, err)
	defer inputs.Close()

	infer := func(device millrace.Device) (*sparse.Output[float32], error) {
		p, err := millrace.Open(t.Context(), sparse.Stack{sparse.Identity(1024)}, millrace.Options[float32]{Device: device, Sample: inputs})
		require.NoError(t, err)
		out, err := p.Infer(t.Context(), inputs)
		require.NoError(t, err)
		return out, p.Close()
	}
	want, err := infer(millrace.CPU)
	require.NoError(t, err)

	// Only arrays that were registered are unregistered. One that the driver refuses is copied.
	for call, wantErr := range map[string]bool{"cuMemHostUnregister": true, "cuMemHostRegister": false} {
		t.Setenv("MILLRACE_STANDIN_FAIL", call+":2")
		got, err := infer(millrace.CUDA)
		require.Equal(t, wantErr, err != nil, "%s: %v", call, err)
		require.True(t, slices.Equal(want.Values, got.Values), call)
	}
}

func TestOneRunUsesGraphsAndFetchesOnlyTheBestClasses(t *testing.T) {
	network, err := generate.Random(128, 40, 1)
	require.NoError(t, err)
	inputs, err := generate.Inputs[float32](100, 128, 1)
	require.NoError(t, err)
	log := filepath.Join(t.TempDir(), "log")
	t.Setenv("MILLRACE_STANDIN_LOG", log)

	var began string
	infer := func(device millrace.Device) *sparse.Output[float32] {
		p, err := millrace.Open(t.Context(), network, millrace.Options[float32]{Device: device, Sample: inputs, CategoriesOnly: true, Top: 3})
		require.NoError(t, err)
		began = strconv.FormatInt(time.Now().UnixNano(), 10)
		out, err := p.Infer(t.Context(), inputs)
		require.NoError(t, cmp.Or(err, p.Close()))
		return out
	}
	want := infer(millrace.CPU)
	require.NotEmpty(t, want.Best.Classes)
	require.Equal(t, want.Best, infer(millrace.CUDA).Best)

	lines, err := os.ReadFile(log)
	require.NoError(t, err)
	var launched []string
	for line := range strings.Lines(string(lines)) {
		if at, name, _ := strings.Cut(strings.TrimSpace(line), " "); at >= began {
			launched = append(launched, name)
		}
	}
	require.Subset(t, launched, []string{"graph", "best_classes"})
	require.NotContains(t, launched, "from_tiles")
}
