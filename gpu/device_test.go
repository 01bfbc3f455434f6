//go:build cuda

// These tests run on any driver: the stand-in under make test, and a real one
// under scripts/gpu-check.

package gpu

import (
	"log"
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
	"golang.org/x/sync/errgroup"

	"github.com/millrace-hpc/millrace/internal/stage"
	"github.com/millrace-hpc/millrace/internal/stage/stagetest"
	"github.com/millrace-hpc/millrace/internal/testing/testenv"
	"github.com/millrace-hpc/millrace/sparse"
)

func TestMain(m *testing.M) {
	if number := os.Getenv(senderVariable); number != "" {
		if err := serveAsSender(number); err != nil {
			log.Fatal(err)
		}
		return
	}
	holdContext()
	goleak.VerifyTestMain(m)
}

func firstDevice(t testing.TB) ID {
	t.Helper()
	ids, err := Devices()
	if err != nil {
		testenv.Missing(t, "a CUDA device or the stand-in: "+err.Error())
	}
	return ids[0]
}

func openFirst[T sparse.Float](t *testing.T) stage.Device[T] {
	d, err := Open[T](firstDevice(t), Options{})
	require.NoError(t, err)
	return d
}

func newRig(t *testing.T, options Options, budget int) (*stagetest.Rig[float32], *device[float32]) {
	d, err := open[float32](firstDevice(t), options, budget)
	require.NoError(t, err)
	return stagetest.NewRig(t, d, stagetest.Options{}), d.(*device[float32])
}

func group(count, neurons, sources int) stagetest.Group {
	return stagetest.Group{Count: count, Neurons: neurons, Sources: sources}
}

// smallLayer needs both kernels, and has an image of a few KB.
func smallLayer(r *stagetest.Rig[float32]) *sparse.Layer {
	return r.Layer(64, group(2, 16, 20), group(32, 1, 8))
}

func (d *device[T]) streamedLayers() (count int) {
	for _, l := range d.layers {
		if l.resident == 0 {
			count++
		}
	}
	return count
}

func TestConformance(t *testing.T) {
	t.Run("float32", func(t *testing.T) { stagetest.Run(t, openFirst[float32], stagetest.Options{}) })
	t.Run("float64", func(t *testing.T) { stagetest.Run(t, openFirst[float64], stagetest.Options{}) })
}

func TestLayersStreamOnlyWhileMemoryIsShort(t *testing.T) {
	const layers = 70
	r, d := newRig(t, Options{}, 300<<10)
	for i := range layers {
		r.Load(i, smallLayer(r))
		if i < layers/3 {
			require.Zero(t, d.streamedLayers())
		}
	}
	require.Greater(t, d.streamedLayers(), layers/3)
	require.Positive(t, d.resident)

	rows := d.BatchRows(0, layers)
	var both errgroup.Group
	for range depth {
		job := r.Job(0, layers, r.Dense(rows+5, 64))
		both.Go(func() error { return r.Try(job) })
	}
	require.NoError(t, both.Wait())

	for i := range 2 * layers / 3 {
		require.NoError(t, d.Unload(i))
	}
	require.Zero(t, d.streamedLayers())
	require.Greater(t, d.BatchRows(2*layers/3, layers), rows)
	r.Check(r.Job(2*layers/3, layers, r.Dense(40, 64)))
}

// The third buffer of activations must come out of the budget, beside the streamed layers.
func TestResidualBlocksWhileMemoryIsShort(t *testing.T) {
	const layers = 60
	r, d := newRig(t, Options{}, 300<<10)
	for i := range layers {
		l := smallLayer(r)
		if l.Activation = sparse.Tanh; i%3 == 0 {
			l.Residual, l.LayerNorm, l.Epsilon = 2, true, 1e-5
		}
		r.Load(i, l)
	}
	require.Positive(t, d.streamedLayers())
	r.Check(r.Job(0, layers, r.Dense(d.BatchRows(0, layers)+5, 64)))
	require.LessOrEqual(t, d.resident+depth*d.executors[0].sizes.footprint(), d.budget)
}

// Full sparse rows take more room than tiles do, so they are cut into pieces by bytes.
func TestJobsLargerThanMemory(t *testing.T) {
	r, d := newRig(t, Options{}, 150<<10)
	r.Load(0, smallLayer(r))
	var dense, sparse []stage.Rows[float32]
	for _, count := range []int{3*d.BatchRows(0, 1) + 1, 0, 2, 200} {
		rows := r.Dense(count, 64)
		for i := range rows.Values {
			rows.Values[i] += 0.125
		}
		dense, sparse = append(dense, rows), append(sparse, stagetest.Sparse(rows))
	}
	r.Check(r.Job(0, 1, dense...))
	r.Check(r.Job(0, 1, sparse...))
}

// A challenge layer's shape, with enough rows for every kernel to stride on a
// small GPU, and for copies to take several threads.
func TestFullSizedLayers(t *testing.T) {
	r, _ := newRig(t, Options{}, 0)
	blocks, random := r.Layer(1024, group(64, 16, 32)), r.Layer(1024, group(1024, 1, 32))
	blocks.Bias = []float64{-1.5}
	r.Load(0, random, blocks)
	job := r.Job(0, 2, r.Dense(420, 1024))
	require.InDelta(t, 300, r.Check(job), 100, "some rows must die")
}

func TestGatherOnBothSidesOfSharedMemory(t *testing.T) {
	r, d := newRig(t, Options{}, 0)
	most := d.context.SharedBytes / lineBytes
	for i, in := range []int{most, most + 1} {
		r.Load(i, r.Layer(in, group(300, 1, 13), group(9, 1, 90)))
		require.Equal(t, in > most, d.layers[i].Weights().variant != staged)
		r.Check(r.Job(i, i+1, r.Dense(40, in)))
	}
}

func TestTooLittleMemory(t *testing.T) {
	r, _ := newRig(t, Options{}, 100<<10)
	r.Load(0, r.Layer(1000, group(1, 1, 1)), r.Layer(1, group(1, 1, 1)))
	err := r.Try(r.Job(0, 1, r.Dense(1, 1000)))
	require.ErrorContains(t, err, "out of memory: layers 1 to 1 need")
	require.ErrorContains(t, err, firstDevice(t).UUID)
	r.Check(r.Job(1, 2, r.Dense(1, 1)))
}

func TestRanksSplitADevice(t *testing.T) {
	alone, whole := newRig(t, Options{}, 0)
	shared, third := newRig(t, Options{Ranks: 3}, 0)
	require.InEpsilon(t, whole.budget/3, third.budget, 0.05)
	require.Equal(t, "cuda ("+firstDevice(t).Name+")", whole.Info().Name)
	require.Equal(t, "cuda ("+firstDevice(t).Name+", shared by 3 ranks)", third.Info().Name)

	var both errgroup.Group
	for _, r := range []*stagetest.Rig[float32]{alone, shared} {
		r.Load(0, slices.Repeat([]*sparse.Layer{smallLayer(r)}, 3)...)
		job := r.Job(0, 3, r.Dense(100, 64))
		both.Go(func() error { return r.Try(job) })
	}
	require.NoError(t, both.Wait())
}

// make stress-gpu runs this. It makes some thousands of launches that each do
// little, one by one and in graphs, while the collector is kept busy.
func TestManyLaunches(t *testing.T) {
	t.Run("streamed", func(t *testing.T) { require.Positive(t, manyLaunches(t, 110<<10).streamedLayers()) })
	t.Run("resident", func(t *testing.T) { require.Positive(t, manyLaunches(t, 0).graphs()) })
}

func manyLaunches(t *testing.T, budget int) *device[float32] {
	const layers, jobs = 40, 20
	r, d := newRig(t, Options{}, budget)
	for i := range layers {
		r.Load(i, r.Layer(32, group(1, 16, 20), group(16, 1, 8)))
	}

	var running errgroup.Group
	for _, rows := range []stage.Rows[float32]{r.Dense(3, 32), stagetest.Sparse(r.Dense(3, 32))} {
		job := r.Job(0, layers, rows)
		running.Go(func() (err error) {
			for i := 0; i < jobs && err == nil; i++ {
				err = r.Try(job)
			}
			return err
		})
	}
	require.NoError(t, running.Wait())
	return d
}

func TestOpenUnknownDevice(t *testing.T) {
	firstDevice(t)
	_, err := Open[float32](ID{UUID: "GPU-none"}, Options{})
	require.ErrorContains(t, err, `no CUDA device with the UUID "GPU-none"`)
}
