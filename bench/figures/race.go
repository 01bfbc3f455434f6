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
	EdgeRate   float64     `json:"edges_per_second"`
	Figure     float64     `json:"figure"`  // of a trial
	Rows       []bench.Row `json:"rows"`    // of a microbenchmark
	Library    string      `json:"library"` // a peer's name and version

	cases   []result // each that a process printed; the fields above are the first one's
	process float64  // seconds from start to exit
	memory  float64  // the most resident bytes
}

// A contender is something to measure, and the results of its runs so far.
type contender struct {
	name    string
	run     func(context.Context) (result, error) // nil for a peer that is not installed
	results []result
	most    int // if not zero, it runs in only so many rounds
}

// slowPeerRounds are enough for a ratio that is far from 1.
const slowPeerRounds = 3

// slow spares a contender the later rounds.
func (c *contender) slow() *contender {
	c.most = slowPeerRounds
	return c
}

// inCase returns the results of one of the cases that each of its runs has.
func (c *contender) inCase(i int) *contender {
	one := &contender{name: c.name}
	for _, r := range c.results {
		one.results = append(one.results, r.cases[i])
	}
	return one
}

// race runs the contenders in turn, round after round, so that a change in the
// machine's speed touches them all.
func race(ctx context.Context, rounds int, contenders ...*contender) error {
	for round := range rounds {
		for _, c := range contenders {
			if c.run == nil || c.most > 0 && round >= c.most {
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

// sample returns one figure of each run.
func (c *contender) sample(of func(result) float64) (s sample) {
	for _, r := range c.results {
		s = append(s, of(r))
	}
	return s
}

func seconds(c *contender) sample      { return c.sample(func(r result) float64 { return r.Seconds }) }
func milliseconds(c *contender) sample { return seconds(c).times(1e3) }
func figures(c *contender) sample      { return c.sample(func(r result) float64 { return r.Figure }) }
func process(c *contender) sample      { return c.sample(func(r result) float64 { return r.process }) }
func ready(c *contender) sample {
	return c.sample(func(r result) float64 { return r.Load + r.Prepare })
}

// speedup returns a peer's time over that of ours.
func speedup(ours, peer *contender) ratio { return ratioOf(seconds(peer), seconds(ours)) }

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
