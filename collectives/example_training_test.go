package collectives_test

import (
	"context"
	"fmt"
	"log"

	"golang.org/x/sync/errgroup"

	"github.com/millrace-hpc/millrace/collectives"
)

// A layer computes weight*x + bias.
type layer struct{ weight, bias float64 }

func forward(layers []layer, x float64) (inputs []float64, y float64) {
	for _, l := range layers {
		inputs, x = append(inputs, x), l.weight*x+l.bias
	}
	return inputs, x
}

// step trains on one sample a rank. Each layer's gradient is averaged on a
// goroutine of its own while the backward pass goes on, so the ranks' collectives
// begin in no particular order.
func step(ctx context.Context, all *collectives.Group, layers []layer, x, target float64) error {
	const rate = 0.1
	inputs, y := forward(layers, x)
	slope := y - target
	var updates errgroup.Group
	for i := len(layers) - 1; i >= 0; i-- {
		gradient := []float64{slope * inputs[i], slope}
		slope *= layers[i].weight
		updates.Go(func() error {
			if err := collectives.AllReduce(ctx, all.Key(fmt.Sprint("layer", i)), gradient, collectives.Mean); err != nil {
				return err
			}
			layers[i].weight -= rate * gradient[0]
			layers[i].bias -= rate * gradient[1]
			return nil
		})
	}
	return updates.Wait()
}

// Four ranks, each with one sample, learn y = 2x + 1 together.
func Example_dataParallelTraining() {
	err := collectives.Run(context.Background(), 4, func(ctx context.Context, all *collectives.Group) error {
		layers := []layer{{weight: 1}, {weight: 1}, {weight: 1}}
		x := float64(all.Rank())/2 - 0.75
		for range 200 {
			if err := step(ctx, all, layers, x, 2*x+1); err != nil {
				return err
			}
		}
		if all.Rank() == 0 {
			_, y := forward(layers, 10)
			fmt.Printf("f(10) = %.3f\n", y)
		}
		return nil
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: f(10) = 21.000
}
