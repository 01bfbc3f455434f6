package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"time"

	"github.com/millrace-hpc/millrace/bench"
)

// Where "make bench" builds the programs.
const (
	millrace = "bin/millrace"
	built    = "build/bench/"
)

// runLimit ends a contender that hangs.
const runLimit = 15 * time.Minute

// A result is one run of Millrace or of a peer. Each fills in the fields that it has.
type result struct {
	Seconds    float64     `json:"infer_seconds"`
	Load       float64     `json:"load_seconds"`
	Prepare    float64     `json:"prepare_seconds"`
	Categories int         `json:"categories"`
	Sum        float64     `json:"sum"`
	Peak       float64     `json:"multiply_adds_per_second"`
	PeakAlone  float64     `json:"one_thread_multiply_adds_per_second"`
	Busy       float64     `json:"share_of_a_core"`
	Rows       []bench.Row `json:"rows"`    // of a microbenchmark
	Library    string      `json:"library"` // a peer's name and version

	process float64 // seconds from start to exit
	memory  float64 // the most resident bytes
}

// average returns a microbenchmark's figure for a size in bytes, or zero if it has none.
func (r result) average(size int) float64 {
	if i := slices.IndexFunc(r.Rows, func(row bench.Row) bool { return row.Bytes == size }); i >= 0 {
		return r.Rows[i].Average
	}
	return 0
}

// A contender is something to measure, and the results of its runs so far.
type contender struct {
	name    string
	run     func(context.Context) (result, error) // nil for a peer that is not installed
	results []result
}

// race runs the contenders in turn, round after round, so that a change in the
// machine's speed touches them all.
func race(ctx context.Context, rounds int, contenders ...*contender) error {
	for range rounds {
		for _, c := range contenders {
			if c.run == nil {
				continue
			}
			ctx, cancel := context.WithTimeout(ctx, runLimit)
			r, err := c.run(ctx)
			cancel()
			if err != nil {
				return fmt.Errorf("%s: %w", c.name, err)
			}
			c.results = append(c.results, r)
		}
	}
	return nil
}

// ran returns the contenders that have results.
func ran(contenders ...*contender) []*contender {
	return slices.DeleteFunc(slices.Clone(contenders), func(c *contender) bool { return c.results == nil })
}

// median returns the median of one figure of each run.
func (c *contender) median(of func(result) float64) float64 {
	var values []float64
	for _, r := range c.results {
		values = append(values, of(r))
	}
	slices.Sort(values)
	return (values[(len(values)-1)/2] + values[len(values)/2]) / 2
}

func (c *contender) average(size int) float64 {
	return c.median(func(r result) float64 { return r.average(size) })
}

func seconds(c *contender) float64      { return c.median(func(r result) float64 { return r.Seconds }) }
func milliseconds(c *contender) float64 { return 1e3 * seconds(c) }
func process(c *contender) float64      { return c.median(func(r result) float64 { return r.process }) }
func ready(c *contender) float64 {
	return c.median(func(r result) float64 { return r.Load + r.Prepare })
}

// timed returns a contender whose Seconds are how long a function takes.
func timed(name string, f func(context.Context) error) *contender {
	return &contender{name: name, run: func(ctx context.Context) (result, error) {
		start := time.Now()
		err := f(ctx)
		return result{Seconds: time.Since(start).Seconds()}, err
	}}
}

// command runs bin/millrace, for its effect alone.
func command(ctx context.Context, args ...string) error {
	_, err := output(exec.CommandContext(ctx, millrace, args...))
	return err
}

// output returns what a command prints, and shows its standard error if it fails.
func output(cmd *exec.Cmd) ([]byte, error) {
	out, err := cmd.Output()
	if exit, ok := err.(*exec.ExitError); ok { //nolint:errorlint // Output does not wrap it
		os.Stderr.Write(exit.Stderr)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", cmd, err)
	}
	return out, nil
}
