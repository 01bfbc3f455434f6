package mpi_test

import (
	"context"
	"fmt"

	"github.com/millrace-hpc/millrace/mpi"
)

// The programs in the folder "examples" are run under both MPIs by the tests.
func Example() {
	mpi.Main(func(_ context.Context, world *mpi.Comm) error {
		sum := []int{world.Rank()}
		if err := mpi.Allreduce(world, sum, sum, mpi.Sum); err != nil {
			return err
		}
		fmt.Printf("rank %d: the ranks add up to %d\n", world.Rank(), sum[0])
		return nil
	})
}
