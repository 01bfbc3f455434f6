package pipeline

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-hpc/millrace/internal/program/layout"
	"github.com/millrace-hpc/millrace/internal/stage"
	"github.com/millrace-hpc/millrace/internal/stage/stagetest"
)

const weighedLayers = 36

// A weighed device takes each layer to have a fixed weight, and records the most that it holds.
type weighed struct {
	stage.Device[float32]
	stage.Sized
	layerBytes float64
	held       map[int]bool
	most       *atomic.Int64
}

func (d *weighed) Footprint() stage.Footprint {
	f := d.Sized.Footprint()
	f.Layer = d.layerBytes
	return f
}

func (d *weighed) Load(index int, l *layout.Layer) error {
	if index < weighedLayers { // and so no trial
		d.held[index] = true
		d.most.Store(max(d.most.Load(), int64(len(d.held))))
	}
	return d.Device.Load(index, l)
}

func (d *weighed) Unload(index int) error {
	delete(d.held, index)
	return d.Device.Unload(index)
}

// Rank 1 has room for a quarter of the layers, though its even share is a third.
func TestNoRankHoldsMoreThanItsBudgetEvenWhilePlanning(t *testing.T) {
	network, inputs := randomNetwork(t, 256, weighedLayers, -0.05), randomInputs[float32](t, 500, 256)
	network[10].Residual, network[22].Residual = 3, 4
	layerBytes := float64(layout.CPUBytes(stagetest.Analyzed(t, network[0]), layout.HostCaches(), 4))
	for _, fold := range []bool{false, true} {
		var most [3]atomic.Int64
		r := rig[float32]{ranks: 3, network: network, options: Options[float32]{Sample: inputs, Fold: fold}}
		want, _ := r.infer(t, inputs)
		r.tamper = func(rank int, mine *rig[float32], device stage.Device[float32]) stage.Device[float32] {
			mine.options.Memory = []int64{205 << 20, 95 << 20, 205 << 20}[rank]
			return &weighed{device, device.(stage.Sized), 10 << 20 / layerBytes, map[int]bool{}, &most[rank]}
		}
		got, report := r.infer(t, inputs)
		assert.Equal(t, want, got)
		assert.LessOrEqual(t, most[1].Load(), int64(9))
		assert.LessOrEqual(t, max(most[0].Load(), most[2].Load()), int64(20))
		assert.LessOrEqual(t, report.Stages[1].Memory, int64(95<<20))

		r.options.Stages = 1
		require.ErrorContains(t, r.try(t, nil), "too much for one stage when a rank may use 95 MiB (Options.Memory); set Options.Stages to 3")
	}
}

func TestBatchAndThreadsAreLoweredWithAWarning(t *testing.T) {
	network, inputs := randomNetwork(t, 4096, 2, 0), randomInputs[float32](t, 300, 4096)
	options := Options[float32]{Sample: inputs, Batch: 300, Memory: 8 << 20}
	got, report := rig[float32]{ranks: 1, threads: 8, network: network, options: options}.infer(t, inputs)
	requireReference(t, network, inputs, got)
	warnings := report.Warnings
	require.Len(t, warnings, 2)
	assert.Contains(t, warnings[0], "batches of 300 rows would take too much memory")
	assert.Contains(t, warnings[1], "of its 8 threads")
	assert.Less(t, report.Batch, 300)
	assert.NotContains(t, report.Stages[0].Device, "8 threads")
}

// A timed device counts the ranks that run trial layers on it.
type timed struct {
	stage.Device[float32]
	name  string
	timed *atomic.Bool
}

func (d timed) Info() stage.Info {
	info := d.Device.Info()
	info.Name = d.name
	return info
}

func (d timed) Run(ctx context.Context, job stage.Job[float32]) (time.Duration, error) {
	if job.In[0].Width == trialWidth {
		d.timed.Store(true)
	}
	return d.Device.Run(ctx, job)
}

func TestOneDeviceOfEachKindIsTimed(t *testing.T) {
	var was [6]atomic.Bool
	rig[float32]{ranks: len(was), network: randomNetwork(t, 64, 6, 0), tamper: func(rank int, _ *rig[float32], device stage.Device[float32]) stage.Device[float32] {
		return timed{device, []string{"a", "b"}[rank/4], &was[rank]}
	}}.run(t, func(context.Context, *Pipeline[float32]) {})
	for rank := range was {
		assert.Equal(t, rank%4 == 0, was[rank].Load(), "rank %d", rank)
	}
}

func TestAutoStagesGiveTheSameBits(t *testing.T) {
	network, inputs := randomNetwork(t, 256, 7, -0.05), randomInputs[float32](t, 500, 256)
	want, _ := rig[float32]{ranks: 1, network: network}.infer(t, inputs)
	// With no sample the inputs are endless, so loading costs nothing and copies must win.
	got, report := rig[float32]{ranks: 4, network: network, options: Options[float32]{AutoStages: true}}.infer(t, inputs)
	assert.Equal(t, want, got)
	assert.Equal(t, 3, report.Stages[3].Copy)

	assert.ErrorContains(t, rig[float32]{ranks: 2, network: network, options: Options[float32]{AutoStages: true, Stages: 1}}.try(t, nil), "not both")
	assert.ErrorContains(t, rig[float32]{ranks: 2, network: network, options: Options[float32]{Memory: -1}}.try(t, nil), "negative")
}
