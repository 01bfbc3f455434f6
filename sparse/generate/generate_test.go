package generate

import (
	"bytes"
	"encoding/binary"
	"math"
	"math/cmplx"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/stat"

	"github.com/millrace-hpc/millrace/sparse"
)

func collect(t *testing.T, n sparse.Network, first, end int) sparse.Stack {
	t.Helper()
	var stack sparse.Stack
	for l, err := range n.Layers(t.Context(), first, end) {
		require.NoError(t, err)
		require.NoError(t, l.Validate())
		stack = append(stack, l)
	}
	return stack
}

func randomBatch(t *testing.T, rows, width int) *sparse.Batch[float64] {
	t.Helper()
	inputs, err := Inputs[float64](rows, width, 1)
	require.NoError(t, err)
	batch, err := inputs.Slice(0, rows)
	require.NoError(t, err)
	return batch
}

func TestAnyRangeOfLayersIsTheSame(t *testing.T) {
	radix, err := RadixNet(128, 11)
	require.NoError(t, err)
	for _, neurons := range []int{1, 5, 32, 33, 100} {
		random, err := Random(neurons, 11, 7)
		require.NoError(t, err)
		for _, n := range []*Network{radix, random} {
			whole := collect(t, n, 0, 11)
			for first := range 10 {
				require.Equal(t, whole[first:first+2], collect(t, n, first, first+2))
			}
		}
	}
}

func TestAnyRangeOfRowsIsTheSame(t *testing.T) {
	whole := randomBatch(t, 20, 300)
	require.NoError(t, whole.Validate())
	inputs, err := Inputs[float64](20, 300, 1)
	require.NoError(t, err)
	part, err := inputs.Slice(7, 9)
	require.NoError(t, err)
	require.Equal(t, whole.Index[whole.Start[7]:whole.Start[9]], part.Index)
	require.Equal(t, whole.Value[whole.Start[7]:whole.Start[9]], part.Value)
	_, err = inputs.Slice(7, 21)
	require.ErrorContains(t, err, "no range within 20 rows")
}

func TestRandomNetworksNeitherDieNorSaturateNorAmplify(t *testing.T) {
	network, err := Random(512, 300, 1)
	require.NoError(t, err)
	stack, batch := collect(t, network, 0, 300), randomBatch(t, 4, 512)
	want, err := sparse.Reference(t.Context(), stack, batch)
	require.NoError(t, err)
	require.Len(t, want.Live, 4)
	require.Less(t, floats.Max(want.Values), network.Cap)
	for i := range 4 {
		require.Greater(t, stat.StdDev(want.Row(i), nil), 0.02)
	}
	require.Less(t, math.Abs(stat.Correlation(want.Row(0), want.Row(1), nil)), 0.95, "rows stay distinct")

	const nudge = 1e-6
	for k := range batch.Value {
		batch.Value[k] += nudge * float64(k%3-1)
	}
	got, err := sparse.Reference(t.Context(), stack, batch)
	require.NoError(t, err)
	require.InDeltaSlice(t, want.Values, got.Values, 5*nudge)
}

func TestSomeRandomRowsSurviveARadixNet(t *testing.T) {
	network, err := RadixNet(1024, 12)
	require.NoError(t, err)
	out, err := sparse.Reference(t.Context(), network, randomBatch(t, 40, 1024))
	require.NoError(t, err)
	require.InDelta(t, 20, len(out.Live), 12)
}

func TestBadSizesAreRefused(t *testing.T) {
	_, err := RadixNet(1000, 1)
	require.ErrorContains(t, err, "power of two")
	_, err = Random(8, 0, 1)
	require.ErrorContains(t, err, "at least 1 layer")
	_, err = Inputs[float32](1, 0, 1)
	require.ErrorContains(t, err, "0 neurons")
	_, err = MNIST[float32](t.Context(), "unread", 2048)
	require.ErrorContains(t, err, "square number")
}

func idx(images int, pixels []byte) []byte {
	file, _ := binary.Append(nil, binary.BigEndian, []uint32{0x0803, uint32(images), side, side})
	return append(file, pixels...)
}

// interpolate zero-pads the transform of x, by the definition.
func interpolate(x []complex128, size int) []complex128 {
	out := make([]complex128, size)
	for k := -len(x) / 2; k < len(x)/2; k++ {
		var bin complex128
		for t, v := range x {
			bin += v * cmplx.Rect(1, -2*math.Pi*float64(k*t)/float64(len(x)))
		}
		for t := range out {
			out[t] += bin * cmplx.Rect(1, 2*math.Pi*float64(k*t)/float64(size))
		}
	}
	return out
}

func TestMNISTFollowsItsDefinition(t *testing.T) {
	const images, size = 3, 35
	pixels := make([]byte, images*side*side)
	_, _ = rand.NewChaCha8([32]byte{}).Read(pixels)
	path := filepath.Join(t.TempDir(), "images")
	require.NoError(t, os.WriteFile(path, idx(images, pixels), 0o600))

	var wide [side][]complex128
	for r := range side {
		for at := range images * side {
			wide[r] = append(wide[r], complex(float64(pixels[(at/side*side+r)*side+at%side]), 0))
		}
		wide[r] = interpolate(wide[r], images*size)
	}
	magnitudes := make([]float64, images*size*size)
	for at := range images * size {
		var c []complex128
		for r := range side {
			c = append(c, wide[r][at])
		}
		for y, v := range interpolate(c, size) {
			magnitudes[at*size+y] = cmplx.Abs(v)
		}
	}
	var want []int32
	half := slices.Max(magnitudes) / 2
	for at, m := range magnitudes {
		if m >= half {
			want = append(want, int32(at%(size*size)))
		}
	}

	inputs, err := MNIST[float32](t.Context(), path, size*size)
	require.NoError(t, err)
	got, err := inputs.Slice(0, images)
	require.NoError(t, err)
	require.NoError(t, got.Validate())
	require.Equal(t, want, got.Index)
}

func FuzzIDX(f *testing.F) {
	f.Add(idx(1, make([]byte, side*side)))
	f.Add(idx(maxImages, []byte{1}))
	f.Add(idx(1, make([]byte, side*side+1)))
	f.Fuzz(func(t *testing.T, file []byte) {
		if pixels, err := readIDX(bytes.NewReader(file)); err == nil && file[0] == 0 {
			require.Equal(t, file, idx(len(pixels)/(side*side), pixels))
		}
	})
}
