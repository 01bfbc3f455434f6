package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
)

// against races a command line that prints JSON, with this commit's command and then
// with another build in place of its word "millrace". It prints both figures.
func against(ctx context.Context, other string, rounds int, argv []string) error {
	i := slices.Index(argv, "millrace")
	if i < 0 {
		return errors.New(`-against needs a command line with the word "millrace"`)
	}
	with := func(path string) *contender {
		return program(path, slices.Replace(slices.Clone(argv), i, i+1, path)...)
	}
	now, then := with(millrace), with(other)
	if err := race(ctx, rounds, now, then); err != nil {
		return err
	}
	show := func(what string, of func(*contender) float64) {
		if of(then) > 0 {
			fmt.Printf("%-26s %9s now, %9s then: %.3f times\n", what, figure(of(now)), figure(of(then)), of(now)/of(then))
		}
	}
	show("Seconds of the process", process)
	show("Seconds before inference", ready)
	show("Seconds of inference", seconds)
	for _, row := range now.results[0].Rows {
		show(fmt.Sprint("Average at ", row.Bytes, " bytes"), func(c *contender) float64 { return c.average(row.Bytes) })
	}
	return agree(now, then)
}
