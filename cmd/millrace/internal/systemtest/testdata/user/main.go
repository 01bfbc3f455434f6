// A program of someone else's, in a module of its own.
package main

import (
	"context"
	"fmt"

	"github.com/millrace-hpc/millrace"
	"github.com/millrace-hpc/millrace/sparse/generate"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func main() {
	ctx := context.Background()
	p := must(millrace.Open(ctx, must(generate.Random(64, 4, 1)), millrace.Options[float32]{Ranks: 2}))
	defer p.Close()
	out := must(p.Infer(ctx, must(generate.Inputs[float32](100, 64, 1))))
	fmt.Println(out.Rows, "rows of", out.Width, "activations on", len(p.Report().Stages), "stages")
}
