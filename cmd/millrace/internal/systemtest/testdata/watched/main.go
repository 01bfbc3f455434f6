// A program that runs a pipeline for ever under a launcher, with a RankTimeout.
// It creates the file that its argument names once results are coming.
package main

import (
	"context"
	"os"
	"time"

	"github.com/millrace-hpc/millrace"
	"github.com/millrace-hpc/millrace/collectives"
	"github.com/millrace-hpc/millrace/mpi"
	"github.com/millrace-hpc/millrace/sparse/generate"
)

func main() { mpi.Main(run) }

func run(ctx context.Context, world *mpi.Comm) error {
	group, err := collectives.Open(world)
	if err != nil {
		return err
	}
	defer group.Close()
	network, err := generate.Random(256, 6, 1)
	if err != nil {
		return err
	}
	options := millrace.Options[float32]{Group: group, RankTimeout: 2 * time.Second}
	if group.Rank() != 0 {
		return millrace.Serve(ctx, network, options)
	}
	inputs, err := generate.Inputs[float32](20_000, 256, 1)
	if err != nil {
		return err
	}
	p, err := millrace.Open(ctx, network, options)
	if err != nil {
		return err
	}
	defer p.Close()
	for err == nil {
		if _, err = p.Infer(ctx, inputs); err == nil {
			err = os.WriteFile(os.Args[1], nil, 0o644)
		}
	}
	return err
}
