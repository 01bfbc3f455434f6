package main

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"math"
	"os"
	"os/exec"
	"slices"
	"time"
)

// A result is one run of a contender. Each fills in the fields that it has.
type result struct {
	Seconds    float64 `json:"infer_seconds"`
	Categories int     `json:"categories"`
	Sum        float64 `json:"sum"`
	Peak       float64 `json:"multiply_adds_per_second"`
	Kernel     string  `json:"kernel"`

	process float64 // seconds from start to exit
}

// A contender is something to time, and its results so far.
type contender struct {
	name    string
	run     func(context.Context) (result, error)
	results []result
}

// program returns a contender that runs a command, which prints JSON.
func program(name string, argv ...string) *contender {
	return launched(name, func(ctx context.Context) *exec.Cmd { return exec.CommandContext(ctx, argv[0], argv[1:]...) })
}

func launched(name string, command func(context.Context) *exec.Cmd) *contender {
	return &contender{name: name, run: func(ctx context.Context) (r result, err error) {
		ctx, cancel := context.WithTimeout(ctx, 15*time.Minute)
		defer cancel()
		cmd := command(ctx)
		cmd.Env = append(cmd.Environ(), fmt.Sprint("OMP_NUM_THREADS=", threads), fmt.Sprint("OPENBLAS_NUM_THREADS=", threads))
		start := time.Now()
		out, err := output(cmd)
		if err != nil {
			return r, err
		}
		r.process = time.Since(start).Seconds()
		return r, json.Unmarshal(out, &r)
	}}
}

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

// race runs the contenders in turn, round after round, so that a change in the
// machine's speed touches them all. It prints their times.
func (s *session) race(ctx context.Context, title string, contenders ...*contender) error {
	for range s.rounds {
		for _, c := range contenders {
			r, err := c.run(ctx)
			if err != nil {
				return err
			}
			c.results = append(c.results, r)
		}
	}
	fmt.Printf("\n%s\n  %-44s %9s %9s %10s\n", title, fmt.Sprintf("%d rounds", s.rounds), "median s", "best s", "categories")
	for _, c := range contenders {
		if last := c.results[s.rounds-1]; last.Peak == 0 {
			best := slices.MinFunc(c.results, func(a, b result) int { return cmp.Compare(a.Seconds, b.Seconds) })
			fmt.Printf("  %-44s %9.4f %9.4f %10d\n", c.name+" "+last.Kernel, c.seconds(), best.Seconds, last.Categories)
		}
	}
	return nil
}

func (c *contender) median(of func(result) float64) float64 {
	var values []float64
	for _, r := range c.results {
		values = append(values, of(r))
	}
	slices.Sort(values)
	return (values[(len(values)-1)/2] + values[len(values)/2]) / 2
}

func (c *contender) seconds() float64 { return c.median(func(r result) float64 { return r.Seconds }) }
func (c *contender) process() float64 { return c.median(func(r result) float64 { return r.process }) }

// agree returns an error unless every run of the contenders found as many categories.
func agree(contenders ...*contender) error {
	want := contenders[0].results[0].Categories
	for _, c := range contenders {
		for _, r := range c.results {
			if r.Categories != want {
				return fmt.Errorf("%s found %d categories, and %s %d", contenders[0].name, want, c.name, r.Categories)
			}
		}
	}
	return nil
}

func printRatio(what string, ratio float64) { fmt.Printf("  %-44s %9.2f times\n", what, ratio) }

// printShare prints how close some multiply-adds came to the processor's peak.
func printShare(work float64, ours, peak *contender) {
	rate, most := work/ours.seconds(), peak.median(func(r result) float64 { return r.Peak })
	fmt.Printf("  %-44s %9.0f%% (%.1f of %.1f G a second)\n", "share of peak, on live rows", math.Floor(100*rate/most), rate/1e9, most/1e9)
}
