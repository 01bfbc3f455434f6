// Pi integrates 4/(1+x²) from 0 to 1, with the ranks sharing the intervals.
//
//	go build ./mpi/examples/pi && mpirun -n 4 ./pi
package main

import (
	"context"
	"fmt"

	"github.com/millrace-hpc/millrace/mpi"
)

const intervals = 1_000_000

func main() {
	mpi.Main(func(_ context.Context, world *mpi.Comm) error {
		area := []float64{0}
		for i := world.Rank(); i < intervals; i += world.Size() {
			x := (float64(i) + 0.5) / intervals
			area[0] += 4 / (1 + x*x) / intervals
		}
		if err := mpi.Reduce(world, area, area, mpi.Sum, 0); err != nil {
			return err
		}
		if world.Rank() == 0 {
			fmt.Printf("pi is about %.10f\n", area[0])
		}
		return nil
	})
}
