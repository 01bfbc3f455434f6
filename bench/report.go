package bench

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/millrace-hpc/millrace/bench/internal/chart"
	"github.com/millrace-hpc/millrace/mpi"
)

// A Report is the result of a benchmark. Its JSON is that of "millrace bench --json".
type Report struct {
	Benchmark string `json:"benchmark"`
	API       string `json:"api"`           // "mpi" or "channel"
	MPI       string `json:"mpi,omitempty"` // the library's version, under a launcher
	Ranks     int    `json:"ranks"`
	Shared    bool   `json:"shared"`
	Validated bool   `json:"validated"`
	Unit      string `json:"unit"` // of Average to P99: "us", or "MB/s" of 10^6 bytes
	Rows      []Row  `json:"rows"`

	columns    []column
	namesTypes bool // whether the table says which type each row is of
}

// A Row is the result at one size. Figures that were not asked for, or do not apply, are nil.
type Row struct {
	Bytes      int     `json:"bytes"`
	Iterations int     `json:"iterations"`
	Type       string  `json:"type,omitempty"` // empty if no data moves
	Average    float64 `json:"average"`

	Min *float64 `json:"min,omitempty"`
	Max *float64 `json:"max,omitempty"`
	// Percentiles are of time, so a bandwidth's P99 is its lowest. Tail has all
	// that were asked for, and the fields after it repeat three of them.
	Tail *Percentiles `json:"percentiles,omitempty"`
	P50  *float64     `json:"p50,omitempty"`
	P90  *float64     `json:"p90,omitempty"`
	P99  *float64     `json:"p99,omitempty"`

	AlgBW *float64 `json:"algbw_gb_per_second,omitempty"`
	BusBW *float64 `json:"busbw_gb_per_second,omitempty"`

	Rate *float64 `json:"messages_per_second,omitempty"`

	// For a nonblocking collective, Average is the overall time with computing.
	Compute  *float64 `json:"compute_us,omitempty"`
	PureComm *float64 `json:"pure_comm_us,omitempty"`
	Overlap  *float64 `json:"overlap_percent,omitempty"`
}

// Percentiles are figures by their percentile.
type Percentiles map[int]float64

// at returns a figure, or nil if it was not asked for.
func (p *Percentiles) at(percentile int) *float64 {
	if p != nil {
		if figure, ok := (*p)[percentile]; ok {
			return &figure
		}
	}
	return nil
}

// which returns the percentiles that there are, in ascending order.
func (p *Percentiles) which() []int {
	if p == nil {
		return nil
	}
	return slices.Sorted(maps.Keys(*p))
}

type column struct {
	title string
	text  func(Row) string
}

func figure(title string, of func(Row) *float64) column {
	return column{title, func(row Row) string { return fmt.Sprintf("%.2f", *of(row)) }}
}

func (r *run) newReport(b *benchmark, api string) *Report {
	report := &Report{Benchmark: b.name, API: api, Ranks: r.ranks, Shared: r.Shared, Validated: r.Validate, Unit: "us"}
	report.namesTypes = r.Type != "" && b.sizing != noData
	if mpi.Launched() {
		if lib, err := mpi.Load(); err == nil {
			report.MPI = lib.Version
		}
	}
	average, long, tail := "Avg Latency(us)", "Latency(us)", "Tail Lat(us)"
	if b.style == stream {
		report.Unit = "MB/s"
		average, long, tail = "Bandwidth (MB/s)", "BW(MB/s)", "Tail BW(MB/s)"
	}
	switch {
	case b.style == oneSided:
		average = "Latency (us)"
	case b.hasMessageRate():
		average = "MB/s"
	case b.Nonblocking:
		average = "Overall(us)"
	}

	add := func(when bool, columns ...column) {
		if when {
			report.columns = append(report.columns, columns...)
		}
	}
	add(b.sizing != noData, column{"Size", func(row Row) string { return fmt.Sprint(row.Bytes) }})
	add(true, figure(average, func(row Row) *float64 { return &row.Average }))
	add(b.hasMessageRate(), figure("Messages/s", func(row Row) *float64 { return row.Rate }))
	add(b.Nonblocking,
		figure("Compute(us)", func(row Row) *float64 { return row.Compute }),
		figure("Pure Comm.(us)", func(row Row) *float64 { return row.PureComm }),
		figure("Overlap(%)", func(row Row) *float64 { return row.Overlap }))
	add(r.Full,
		figure("Min "+long, func(row Row) *float64 { return row.Min }),
		figure("Max "+long, func(row Row) *float64 { return row.Max }),
		column{"Iterations", func(row Row) string { return fmt.Sprint(row.Iterations) }})
	add(r.Validate, column{"Validation", func(Row) string { return "Pass" }}) // a failure ends the run
	for _, p := range r.percentiles() {
		add(true, figure(fmt.Sprintf("P%d %s", p, tail), func(row Row) *float64 { return row.Tail.at(p) }))
	}
	add(b.bus != nil,
		figure("AlgBW(GB/s)", func(row Row) *float64 { return row.AlgBW }),
		figure("BusBW(GB/s)", func(row Row) *float64 { return row.BusBW }))
	return report
}

func (r *Report) title() string {
	title := fmt.Sprintf("Millrace %s, %s API, %d ranks", r.Benchmark, r.API, r.Ranks)
	if r.Shared {
		title += ", shared buffers"
	}
	if r.MPI != "" {
		title += ", " + r.MPI
	}
	return title
}

func (r *Report) writeTitle(w io.Writer, b *benchmark) error {
	_, err := fmt.Fprintf(w, "# %s\n# %s\n", r.title(), b.summary)
	return err
}

// writeHeader begins the rows of one datatype.
func (r *Report) writeHeader(w io.Writer, d datatype) error {
	header := r.line("# ", func(c column) string { return c.title })
	if r.namesTypes {
		header = "# Datatype: " + strings.ToUpper(d.name) + ".\n" + header
	}
	_, err := io.WriteString(w, header)
	return err
}

func (r *Report) writeRow(w io.Writer, row Row) error {
	_, err := io.WriteString(w, r.line("", func(c column) string { return c.text(row) }))
	return err
}

func (r *Report) line(mark string, cell func(column) string) string {
	var line strings.Builder
	fmt.Fprintf(&line, "%-*s", max(10, len(r.columns[0].title)+2), mark+cell(r.columns[0]))
	for _, c := range r.columns[1:] {
		fmt.Fprintf(&line, " %*s", max(len(c.title)+3, 12), cell(c))
	}
	return line.String() + "\n"
}

// Plot draws the figures against the size, in the format "svg" or "png".
func (r *Report) Plot(w io.Writer, format string) error {
	if w == nil {
		return errors.New("a plot needs a writer")
	}
	c := chart.Chart{Title: r.title(), YLabel: "Latency (µs)"}
	if r.Unit != "us" {
		c.YLabel = "Bandwidth (MB/s)"
	}
	for _, row := range r.Rows {
		add := func(line string, figure *float64) {
			if r.namesTypes {
				line = row.Type + " " + line
			}
			if figure != nil {
				c.Add(line, row.Bytes, *figure)
			}
		}
		add("average", &row.Average)
		add("min", row.Min)
		add("max", row.Max)
		for _, p := range row.Tail.which() {
			add(fmt.Sprint("P", p), row.Tail.at(p))
		}
	}
	return c.Draw(w, format)
}
