// Package chart draws figures against message size or sparsity, on logarithmic axes.
package chart

import (
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/plotutil"
	"gonum.org/v1/plot/vg"
)

// A Chart is some named lines.
type Chart struct {
	Title, YLabel string
	// BySparsity says that points are placed by the percentage of weights that are kept, and not by bytes.
	BySparsity bool

	names []string
	lines []plotter.XYs
}

// emptyAt is where a size of zero stands: one doubling before one byte.
const emptyAt = 0.5

// Add puts a point on a line. A value that is not positive has no place, and is left out.
func (c *Chart) Add(line string, at int, value float64) {
	if value <= 0 {
		return
	}
	i := slices.Index(c.names, line)
	if i < 0 {
		i = len(c.names)
		c.names, c.lines = append(c.names, line), append(c.lines, nil)
	}
	c.lines[i] = append(c.lines[i], plotter.XY{X: max(float64(at), emptyAt), Y: value})
}

// Draw writes the chart in the format "svg" or "png".
func (c *Chart) Draw(w io.Writer, format string) error {
	p := plot.New()
	p.Title.Text, p.X.Label.Text, p.Y.Label.Text = c.Title, "Message size (bytes)", c.YLabel
	p.Legend.Top, p.Legend.Left = true, true
	p.Add(plotter.NewGrid())
	for i, points := range c.lines {
		line, marks, err := plotter.NewLinePoints(points)
		if err != nil {
			return err
		}
		line.Color = plotutil.DarkColors[i%len(plotutil.DarkColors)]
		marks.Color, marks.Shape = line.Color, plotutil.Shape(i)
		p.Add(line, marks)
		p.Legend.Add(c.names[i], line, marks)
	}
	if len(c.lines) == 0 {
		p.X.Min, p.X.Max, p.Y.Min, p.Y.Max = 1, 1, 1, 1
	}
	p.X.Scale, p.X.Tick.Marker = plot.LogScale{}, plot.TickerFunc(sizeTicks)
	if c.BySparsity {
		p.X.Label.Text, p.Legend.Left = "Weights pruned", false
		p.X.Scale, p.X.Tick.Marker = plot.InvertedScale{Normalizer: plot.LogScale{}}, c.sparsityTicks()
	}
	p.Y.Scale, p.Y.Tick.Marker = plot.LogScale{}, plot.TickerFunc(decadeTicks)
	p.X.Min, p.X.Max = p.X.Min/1.5, p.X.Max*1.5
	p.Y.Min, p.Y.Max = math.Pow(10, math.Floor(math.Log10(p.Y.Min))), math.Pow(10, math.Floor(math.Log10(p.Y.Max))+1)

	drawn, err := p.WriterTo(18*vg.Centimeter, 11*vg.Centimeter, format)
	if err == nil {
		_, err = drawn.WriteTo(w)
	}
	return err
}

// sparsityTicks marks each point of the first line.
func (c *Chart) sparsityTicks() (ticks plot.ConstantTicks) {
	for _, line := range c.lines[:min(len(c.lines), 1)] {
		for _, point := range line {
			ticks = append(ticks, plot.Tick{Value: point.X, Label: fmt.Sprint(100-point.X, "%")})
		}
	}
	return ticks
}

func sizeTicks(least, most float64) (ticks []plot.Tick) {
	first, last := int(math.Ceil(math.Log2(least))), int(math.Log2(most))
	for power := first; power <= last; power++ {
		tick := plot.Tick{Value: math.Exp2(float64(power))}
		switch {
		case power < 0:
			tick.Label = "0"
		case power%2 == 0 || last-first < 12:
			tick.Label = fmt.Sprint(1<<(power%10), []string{"", "Ki", "Mi", "Gi", "Ti"}[power/10])
		}
		ticks = append(ticks, tick)
	}
	return ticks
}

func decadeTicks(least, most float64) (ticks []plot.Tick) {
	for power := math.Round(math.Log10(least)); power <= math.Round(math.Log10(most)); power++ {
		value := math.Pow(10, power)
		ticks = append(ticks, plot.Tick{Value: value, Label: strconv.FormatFloat(value, 'f', max(0, -int(power)), 64)})
	}
	return ticks
}
