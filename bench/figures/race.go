package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"time"
)

// Where "make bench" builds the programs.
const (
	millrace = "bin/millrace"
	built    = "build/bench/"
)

// runLimit ends a contender that hangs.
const runLimit = 15 * time.Minute

// A contender is something to measure, and the results of its runs so far.
type contender[R any] struct {
	name    string
	run     func(context.Context) (R, error)
	results []R
}

// race runs the contenders in turn, round after round, so that a change in the
// machine's speed touches them all.
func race[R any](ctx context.Context, rounds int, contenders ...*contender[R]) error {
	for range rounds {
		for _, c := range contenders {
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

// median returns the median of one figure of each run.
func (c *contender[R]) median(of func(R) float64) float64 {
	var values []float64
	for _, r := range c.results {
		values = append(values, of(r))
	}
	slices.Sort(values)
	return (values[(len(values)-1)/2] + values[len(values)/2]) / 2
}

// timed returns a contender whose result is how long a function takes.
func timed(name string, f func(context.Context) error) *contender[time.Duration] {
	return &contender[time.Duration]{name: name, run: func(ctx context.Context) (time.Duration, error) {
		start := time.Now()
		err := f(ctx)
		return time.Since(start), err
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
