// Package trace streams a timeline in the JSON Trace Event Format, which
// Perfetto opens. Each rank is a process, with a track for each activity.
package trace

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"time"
)

// A Span is a time during which a rank did something to some rows.
type Span struct {
	Rank       int
	Activity   string
	Start, End time.Duration
	// Batch is the first of the Batches that were handled together.
	Batch, Batches int
	Rows           int
}

// A Writer writes one timeline. It is not safe for concurrent use.
type Writer struct {
	out    *bufio.Writer
	comma  string // empty before the first event
	tracks map[trackKey][]track
	nextID int
}

type trackKey struct {
	rank     int
	activity string
}

// Spans on one track must not overlap, so an activity takes as many as it needs.
type track struct {
	id        int
	busyUntil time.Duration
}

type event struct {
	Name     string  `json:"name"`
	Phase    string  `json:"ph"`
	Process  int     `json:"pid"`
	Thread   int     `json:"tid"`
	Start    float64 `json:"ts"`
	Duration float64 `json:"dur"`
	Args     args    `json:"args"`
}

type args struct {
	Name    string `json:"name,omitempty"`
	Batch   *int   `json:"batch,omitempty"`
	Batches int    `json:"batches,omitempty"`
	Rows    *int   `json:"rows,omitempty"`
}

// New starts a timeline of ranks with the given names.
func New(out io.Writer, ranks []string) *Writer {
	w := &Writer{out: bufio.NewWriter(out), tracks: map[trackKey][]track{}, nextID: len(ranks)}
	fmt.Fprint(w.out, `{"displayTimeUnit":"ms","traceEvents":[`)
	for rank, name := range ranks {
		w.emit(event{Name: "process_name", Phase: "M", Process: processID(rank), Args: args{Name: name}})
	}
	return w
}

// Add writes a span, unless it is empty.
func (w *Writer) Add(s Span) {
	if s.End <= s.Start {
		return
	}
	const microsecond = float64(time.Microsecond)
	w.emit(event{
		Name: s.Activity, Phase: "X", Process: processID(s.Rank), Thread: w.place(s),
		Start: float64(s.Start) / microsecond, Duration: float64(s.End-s.Start) / microsecond,
		Args: args{Batch: &s.Batch, Batches: s.Batches, Rows: &s.Rows},
	})
}

// Close ends the timeline, and returns the first error in writing any of it.
func (w *Writer) Close() error {
	fmt.Fprintln(w.out, "\n]}")
	return w.out.Flush()
}

// place returns a track that is free for the span.
func (w *Writer) place(s Span) int {
	key := trackKey{s.Rank, s.Activity}
	for i := range w.tracks[key] {
		if t := &w.tracks[key][i]; t.busyUntil <= s.Start {
			t.busyUntil = s.End
			return t.id
		}
	}
	w.nextID++
	w.tracks[key] = append(w.tracks[key], track{w.nextID, s.End})
	w.emit(event{Name: "thread_name", Phase: "M", Process: processID(s.Rank), Thread: w.nextID, Args: args{Name: s.Activity}})
	return w.nextID
}

func (w *Writer) emit(e event) {
	encoded, _ := json.Marshal(e) // strings and finite numbers always encode
	fmt.Fprintf(w.out, "%s\n%s", w.comma, encoded)
	w.comma = ","
}

// processID avoids process 0, which Perfetto keeps for the kernel's idle task.
func processID(rank int) int { return rank + 1 }
