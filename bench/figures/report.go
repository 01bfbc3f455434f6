package main

import (
	"bytes"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/millrace-hpc/millrace/bench/internal/chart"
)

// A report is what a section found.
type report struct {
	slots     map[string]string // Markdown, for each {{.NAME}} of the section's template; nil if nothing was measured
	plots     map[string][]byte // by file name
	headlines [][]string        // the cells of rows for README
	notes     []string
	noisy     bool // whether other programs were running
}

func unmeasured(why string) *report {
	return &report{notes: []string{"**Not measured:** " + why + "."}}
}

// note adds a sentence to the end of the section, once.
func (r *report) note(format string, args ...any) {
	if note := fmt.Sprintf(format, args...); !slices.Contains(r.notes, note) {
		r.notes = append(r.notes, note)
	}
}

// table starts a table in a slot, and returns the function that adds a row.
// The first labels columns hold words, and the others figures.
func (r *report) table(slot string, labels int, titles ...string) func(cells ...string) {
	r.slots[slot] = row(titles...) + "|" + strings.Repeat("---|", labels) + strings.Repeat("--:|", len(titles)-labels) + "\n"
	return func(cells ...string) { r.slots[slot] += row(cells...) }
}

// plot adds a chart to a slot.
func (r *report) plot(slot, file, description string, c *chart.Chart) error {
	var drawn bytes.Buffer
	err := c.Draw(&drawn, "svg")
	r.plots[file] = drawn.Bytes()
	r.slots[slot] += fmt.Sprintf("![%s](%s/%s)\n", description, plotFolder, file)
	return err
}

// headline adds a row to README. The speedup is the peer's time over Millrace's.
func (r *report) headline(what, peer string, speedup ratio) {
	r.headlines = append(r.headlines, []string{what, peer, speedup.verdict()})
}

var cellEscaper = strings.NewReplacer("|", `\|`, "\n", " ", "<", "&lt;", ">", "&gt;")

func row(cells ...string) string {
	var line strings.Builder
	for _, cell := range cells {
		line.WriteString("| " + cellEscaper.Replace(cell) + " ")
	}
	return line.String() + "|\n"
}

// figure writes a measurement to three significant digits.
func figure(x float64) string { return rounded(x, 3) }

// rounded writes x to so many significant digits, with no exponent.
func rounded(x float64, digits int) string {
	x, _ = strconv.ParseFloat(strconv.FormatFloat(x, 'e', digits-1, 64), 64) // it reads whatever FormatFloat writes
	if x == 0 {
		return "0"
	}
	return strconv.FormatFloat(x, 'f', max(0, digits-1-int(math.Floor(math.Log10(math.Abs(x))))), 64)
}

// grouped writes a count with commas between its thousands.
func grouped(n int) string {
	if n < 1000 {
		return strconv.Itoa(n)
	}
	return fmt.Sprintf("%s,%03d", grouped(n/1000), n%1000)
}

func byteSize(n int) string {
	switch {
	case n == 0:
		return ""
	case n%mib == 0:
		return fmt.Sprint(n/mib, " MiB")
	}
	return fmt.Sprint(n, " B")
}
