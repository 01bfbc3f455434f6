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
	show := func(what string, of func(*contender) sample) {
		if of(then).median() > 0 {
			fmt.Printf("%-26s %9s now, %9s then; now ÷ then: %s\n", what, of(now), of(then), ratioOf(of(now), of(then)))
		}
	}
	show("Seconds of the process", process)
	show("Seconds before inference", ready)
	show("Seconds of inference", seconds)
	for i, row := range now.results[0].Rows {
		if i < len(then.results[0].Rows) && then.results[0].Rows[i].Bytes == row.Bytes {
			show(fmt.Sprint("Average at ", row.Bytes, " bytes"), func(c *contender) sample {
				return c.sample(func(r result) float64 { return r.Rows[i].Average })
			})
		}
	}
	return agree(now, then)
}
