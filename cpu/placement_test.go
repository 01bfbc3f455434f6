package cpu

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/millrace-hpc/millrace/sparse"
)

// chained returns a layer whose blocks each share most of their sources with one other on either side.
// Blocks, neurons and sources are all shuffled, and the last few neurons have sources of their own.
func chained(random *rand.Rand, in, out int) *sparse.Layer {
	const loners = 3
	size := 13 + random.IntN(4)
	degree := size + 4 + random.IntN(size)
	sources, places := random.Perm(in), random.Perm(out)
	l := &sparse.Layer{In: in, Out: out, Start: []int64{0}, Bias: []float64{-0.04}}
	for _, place := range places {
		first := place / size * size * in / out
		if place >= out-loners {
			first = place
		}
		for k := range degree {
			l.Source, l.Weight = append(l.Source, int32(sources[(first+k)%in])), append(l.Weight, 2*random.Float64()/float64(degree))
		}
		slices.Sort(l.Source[len(l.Source)-degree:])
		l.Start = append(l.Start, int64(len(l.Source)))
	}
	return l
}

func TestLayersInPlace(t *testing.T) { onEveryKernel(t, checkInPlace[float32], checkInPlace[float64]) }

func checkInPlace[T sparse.Float](t *testing.T, options Options) {
	r, d := openRig[T](t, options, tinyCaches)
	random := rand.New(rand.NewPCG(5, 6))
	widths := []int{400, 400, 400, 430, 410, 390, 390, 390, 390, 390, 390, 390}
	var layers []*sparse.Layer
	for i, out := range widths[1:] {
		layers = append(layers, chained(random, widths[i], out))
	}
	layers[2].Activation, layers[6].Residual, layers[9].LayerNorm, layers[9].Epsilon = sparse.Tanh, 3, true, 1e-3
	layers[2].Bias, layers[9].Bias = nil, nil
	inPlace := func() (indexes []int) {
		for i := range layers {
			if d.layers[i].Weights().to != nil {
				indexes = append(indexes, i)
			}
		}
		return indexes
	}

	// A layer that is loaded before the one it follows finds its sources in order.
	r.Load(4, layers[4:]...)
	r.Load(0, layers[:4]...)
	require.Equal(t, []int{1, 2, 3, 5, 8}, inPlace())
	require.Less(t, r.Check(r.Job(0, len(layers), r.Dense(50, widths[0]))), 50)

	r.Load(4, layers[4:6]...)
	require.Equal(t, []int{1, 2, 3, 4, 5, 8}, inPlace())
	for _, span := range [][2]int{{0, 6}, {2, 3}, {3, 9}} {
		rows := r.Dense(35, widths[span[0]])
		rows.Row(1)[7] = T(math.Inf(1))
		job := r.Job(span[0], span[1], rows)
		r.Check(job)
		job.IDsOnly, job.Top = true, 3
		job.In[0].IDs = rows.IDs[:3]
		r.Check(job)
	}
}

// The block kernel has other loops for a tile that outgrows L2, one for each number of vectors that the rows take.
func TestBlocksInALargeTile(t *testing.T) {
	onEveryKernel(t, checkLargeTile[float32], checkLargeTile[float64])
}

func checkLargeTile[T sparse.Float](t *testing.T, options Options) {
	const width = 2100
	r, _ := openRig[T](t, options, tinyCaches)
	random := rand.New(rand.NewPCG(7, 8))
	r.Load(0, chained(random, width, width), chained(random, width, width))
	for quarters := 1; quarters <= 4; quarters++ {
		r.Check(r.Job(0, 2, r.Dense(quarters*lanes[T]()/4, width)))
	}
}
