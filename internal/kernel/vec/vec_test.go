package vec

import (
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/millrace-hpc/millrace/internal/raw"
)

// TestKernelsMatchPortable varies length and alignment, and guards both ends.
func TestKernelsMatchPortable(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	noise := func() []byte {
		words := make([]uint64, 100)
		for i := range words {
			words[i] = random.Uint64() &^ (1<<62 | 1<<30) // finite as floats
		}
		return raw.Bytes(words)
	}
	for kind, plain := range portable() {
		if plain.Sum == nil {
			continue
		}
		fast := For(reflect.Kind(kind))
		for _, pair := range [][2]Func{{fast.Sum, plain.Sum}, {fast.Product, plain.Product}} {
			for n := 0; n <= 640; n += 16 {
				at := 8 * (1 + n/16%8)
				got, src := noise(), noise()
				want, srcBefore := slices.Clone(got), slices.Clone(src)
				pair[0](got[at:][:n], src[8:][:n])
				pair[1](want[at:][:n], src[8:][:n])
				require.Equal(t, want, got, "%v, %d bytes", reflect.Kind(kind), n)
				require.Equal(t, srcBefore, src)
			}
		}
	}
}

func TestCopyStaysInBounds(t *testing.T) {
	for _, n := range []int{0, 4095, 4096, 10_001} {
		src, dst := slices.Repeat([]byte{7}, n), make([]byte, n+2)
		Copy(dst[1:][:n], src)
		require.Equal(t, slices.Concat([]byte{0}, src, []byte{0}), dst)
	}
}

func TestNaNWins(t *testing.T) {
	nanWins[float32](t)
	nanWins[float64](t)
}

// nanWins puts a NaN at every place of either vector, at every length up to a
// few strides of the assembly loops.
func nanWins[T float32 | float64](t *testing.T) {
	ops := For(reflect.TypeFor[T]().Kind())
	for _, combine := range []Func{ops.Min, ops.Max} {
		for length := 1; length <= 100; length++ {
			for place := range 2 * length {
				both := slices.Repeat([]T{1, T(math.Inf(1)), T(math.Inf(-1))}, length)
				both[place] = T(math.NaN())
				dst, src := both[:length], both[length:2*length]
				combine(raw.Bytes(dst), raw.Bytes(src))
				for i, v := range dst {
					if math.IsNaN(float64(v)) != (i == place%length) {
						t.Fatalf("%d %T with a NaN at %d: element %d is %v", length, v, place, i, v)
					}
				}
			}
		}
	}
}

func TestDivide(t *testing.T) {
	small := []int8{-127, 127}
	For(reflect.Int8).Divide(raw.Bytes(small), 256+2) // which is 2 as an int8
	require.Equal(t, []int8{0, 0}, small)

	z := []complex64{3 - 6i}
	For(reflect.Complex64).Divide(raw.Bytes(z), 3)
	require.Equal(t, []complex64{1 - 2i}, z)
}
