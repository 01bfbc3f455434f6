// This file joins package millrace in a test build only, through go build
// -overlay, and openFaulty takes the place of cpu.Open.

package millrace

import (
	"context"
	"os"
	"sync/atomic"
	"time"

	"github.com/millrace-hpc/millrace/cpu"
	"github.com/millrace-hpc/millrace/internal/stage"
	"github.com/millrace-hpc/millrace/sparse"
)

// A faultyDevice misbehaves once, in mid-run, if it holds the middle layer. FAULT
// is "panic", or how long to compute for nothing.
type faultyDevice[T sparse.Float] struct {
	stage.Device[T]
	jobs atomic.Int64
}

func openFaulty[T sparse.Float](options cpu.Options) (stage.Device[T], error) {
	device, err := cpu.Open[T](options)
	return &faultyDevice[T]{Device: device}, err
}

func (d *faultyDevice[T]) Run(ctx context.Context, job stage.Job[T]) (time.Duration, error) {
	const middleLayer, middleRow = 12, 20_000
	last := job.In[len(job.In)-1].IDs
	if job.First <= middleLayer && middleLayer < job.End && len(last) > 0 && last[0] > middleRow && d.jobs.Add(1) == 1 {
		delay, err := time.ParseDuration(os.Getenv("FAULT"))
		if err != nil {
			panic("a planted fault")
		}
		for began := time.Now(); time.Since(began) < delay; {
		}
	}
	return d.Device.Run(ctx, job)
}
