package pipeline

import (
	"fmt"
	"io"
	"slices"
	"sync"
	"time"

	"github.com/millrace-hpc/millrace/pipeline/internal/trace"
)

// A ledger adds up, on rank 0, the stamps of the packets that come back.
type ledger struct {
	mu     sync.Mutex // guards all of it
	report Report
	// busyUntil is when each stage's latest job ended, on its own clock.
	busyUntil []time.Duration

	timeline *trace.Writer   // nil unless tracing
	offsets  []time.Duration // from each rank's clock to the timeline's
}

// newLedger starts the timeline, if there is one, at a time on rank 0's clock.
func newLedger(report Report, timeline io.Writer, offsets []time.Duration, start time.Duration) *ledger {
	l := &ledger{report: report, busyUntil: make([]time.Duration, len(report.Stages))}
	if timeline == nil {
		return l
	}
	var names []string
	for rank, s := range report.Stages {
		names = append(names, fmt.Sprintf("rank %d on %s, layers %d to %d, %s", rank, s.Host, s.First+1, s.End, s.Device))
		l.offsets = append(l.offsets, offsets[rank]-start)
	}
	l.timeline = trace.New(timeline, names)
	return l
}

func (l *ledger) record(stamps []stamp) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, s := range stamps {
		if s.From != s.Rank {
			l.drawLocked("transfer", s, s.Start, s.End)
			continue
		}
		l.drawLocked("wait", s, l.busyUntil[s.Rank], s.Start)
		l.drawLocked("compute", s, s.Start, s.End)

		// Jobs may overlap, and the time that they share counts once.
		stage := &l.report.Stages[s.Rank]
		stage.Busy += max(s.End-max(s.Start, l.busyUntil[s.Rank]), 0)
		stage.Kernel += s.Kernel
		stage.Rows += int(s.Rows)
		l.busyUntil[s.Rank] = max(l.busyUntil[s.Rank], s.End)
	}
}

func (l *ledger) drawLocked(activity string, s stamp, start, end time.Duration) {
	if l.timeline != nil {
		l.timeline.Add(trace.Span{
			Rank: int(s.Rank), Activity: activity, Start: max(start+l.offsets[s.From], 0), End: end + l.offsets[s.Rank],
			Batch: int(s.Batch), Batches: int(s.Batches), Rows: int(s.Rows),
		})
	}
}

func (l *ledger) snapshot() Report {
	l.mu.Lock()
	defer l.mu.Unlock()
	r := l.report
	r.Stages = slices.Clone(r.Stages)
	return r
}

func (l *ledger) close() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.timeline == nil {
		return nil
	}
	if err := l.timeline.Close(); err != nil {
		return fmt.Errorf("writing the trace: %w", err)
	}
	return nil
}
