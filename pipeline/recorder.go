package pipeline

import (
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/millrace-hpc/millrace/pipeline/internal/trace"
)

// A recorder adds up, on rank 0, the events of the packets that come back.
type recorder struct {
	mu     sync.Mutex // guards all of it
	report Report
	// busyUntil is when each stage's latest job ended, on its own clock.
	busyUntil []time.Duration

	timeline *trace.Writer   // nil unless tracing
	offsets  []time.Duration // from each rank's clock to the timeline's
}

// newRecorder starts the timeline, if there is one, at a time on rank 0's clock.
func newRecorder(report Report, timeline io.Writer, offsets []time.Duration, start time.Duration) *recorder {
	rec := &recorder{report: report, busyUntil: make([]time.Duration, len(report.Stages))}
	if timeline == nil {
		return rec
	}
	var names []string
	for rank, s := range report.Stages {
		names = append(names, fmt.Sprintf("rank %d on %s, layers %d to %d, %s", rank, s.Host, s.First+1, s.End, s.Device))
		rec.offsets = append(rec.offsets, offsets[rank]-start)
	}
	rec.timeline = trace.New(timeline, names)
	return rec
}

func (rec *recorder) record(events []event) {
	rec.mu.Lock()
	defer rec.mu.Unlock()
	for _, e := range events {
		if e.From != e.Rank {
			rec.drawLocked("transfer", e, e.Start, e.End)
			continue
		}
		rec.drawLocked("wait", e, rec.busyUntil[e.Rank], e.Start)
		rec.drawLocked("compute", e, e.Start, e.End)

		// Jobs may overlap, and the time that they share counts once.
		stage := &rec.report.Stages[e.Rank]
		stage.Busy += max(e.End-max(e.Start, rec.busyUntil[e.Rank]), 0)
		stage.Kernel += e.Kernel
		stage.Rows += int(e.Rows)
		rec.busyUntil[e.Rank] = max(rec.busyUntil[e.Rank], e.End)
	}
}

func (rec *recorder) drawLocked(activity string, e event, start, end time.Duration) {
	if rec.timeline != nil {
		rec.timeline.Add(trace.Span{
			Rank: int(e.Rank), Activity: activity, Start: max(start+rec.offsets[e.From], 0), End: end + rec.offsets[e.Rank],
			Batch: int(e.Batch), Batches: int(e.Batches), Rows: int(e.Rows),
		})
	}
}

func (rec *recorder) close() error {
	rec.mu.Lock()
	defer rec.mu.Unlock()
	if rec.timeline == nil {
		return nil
	}
	if err := rec.timeline.Close(); err != nil {
		return fmt.Errorf("writing the trace: %w", err)
	}
	return nil
}
