package collectives_test

import (
	"context"
	"fmt"
	"log"

	"github.com/millrace-hpc/millrace/collectives"
	"github.com/millrace-hpc/millrace/mpi"
)

func ExampleRun() {
	err := collectives.Run(context.Background(), 4, func(ctx context.Context, all *collectives.Group) error {
		values := []int{all.Rank() + 1}
		if err := collectives.AllReduce(ctx, all.Key("total"), values, collectives.Sum); err != nil {
			return err
		}
		if all.Rank() == 0 {
			fmt.Println(values)
		}
		return nil
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: [10]
}

func ExampleSend() {
	err := collectives.Run(context.Background(), 2, func(ctx context.Context, all *collectives.Group) error {
		key := all.Key("samples")
		if all.Rank() == 0 {
			return collectives.Send(ctx, key, 1, []float32{0.5, 1.5, 2.5})
		}
		samples, sender, err := collectives.Recv[float32](ctx, key, collectives.AnyRank)
		if err == nil {
			fmt.Println(samples, "from rank", sender)
		}
		return err
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: [0.5 1.5 2.5] from rank 0
}

// Start this with mpirun.
func ExampleOpen() {
	mpi.Main(func(ctx context.Context, world *mpi.Comm) error {
		all, err := collectives.Open(world)
		if err != nil {
			return err
		}
		values := []float64{float64(all.Rank())}
		if err := collectives.AllReduce(ctx, all.Key("mean"), values, collectives.Mean); err != nil {
			all.Abort(err)
		}
		return all.Close()
	})
}

func ExampleMismatchError() {
	_ = collectives.Run(context.Background(), 3, func(ctx context.Context, all *collectives.Group) error {
		loss := make([]float32, 1+all.Rank()/2)
		if err := collectives.AllReduce(ctx, all.Key("loss"), loss, collectives.Sum); all.Rank() == 0 {
			fmt.Println(err)
		}
		return nil
	})
	// Output: calls on key "loss" disagree: ranks 0, 1 called AllReduce(1 float32, sum); rank 2 called AllReduce(2 float32, sum)
}
