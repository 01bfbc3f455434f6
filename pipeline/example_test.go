package pipeline_test

import (
	"context"
	"fmt"
	"log"

	"gonum.org/v1/gonum/mat"

	"github.com/millrace-hpc/millrace/collectives"
	"github.com/millrace-hpc/millrace/cpu"
	"github.com/millrace-hpc/millrace/pipeline"
	"github.com/millrace-hpc/millrace/sparse"
)

// Each of two ranks opens a device of its own choosing, and runs one layer on it.
// Here the ranks are goroutines. Under mpirun, the group comes from collectives.Open.
func Example() {
	network := sparse.Stack{
		sparse.LayerOf(mat.NewDense(2, 2, []float64{1, 0, 1, 1})),
		sparse.LayerOf(mat.NewDense(2, 3, []float64{1, 0, 0, 0, 2, 5})),
	}
	inputs := sparse.BatchOf[float32](mat.NewDense(2, 2, []float64{3, 0, 1, 1}))
	options := pipeline.Options[float32]{Top: 1}

	err := collectives.Run(context.Background(), 2, func(ctx context.Context, group *collectives.Group) error {
		device, err := cpu.Open[float32](cpu.Options{Threads: 1})
		if err != nil {
			return err
		}
		defer device.Close()
		if group.Rank() != 0 {
			return pipeline.Serve(ctx, group, device, network, options)
		}

		p, err := pipeline.Open(ctx, group, device, network, options)
		if err != nil {
			return err
		}
		defer p.Close()
		out, err := p.Infer(ctx, inputs)
		if err != nil {
			return err
		}
		for i, row := range out.Live {
			fmt.Println("row", row, "gives", out.Row(row), "and has class", out.Best.Classes[i])
		}
		return p.Close()
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output:
	// row 0 gives [3 0 0] and has class 0
	// row 1 gives [2 2 5] and has class 2
}
