// Ring passes a list around the ranks, each of which adds itself to it.
//
//	go build ./mpi/examples/ring && mpirun -n 4 ./ring
package main

import (
	"context"
	"fmt"

	"github.com/millrace-hpc/millrace/mpi"
)

func main() { mpi.Main(ring) }

func ring(ctx context.Context, world *mpi.Comm) error {
	rank, size := world.Rank(), world.Size()
	next, previous := (rank+1)%size, (rank+size-1)%size

	if rank > 0 {
		visited, _, err := mpi.RecvAlloc[int](ctx, world, previous, 0)
		if err != nil {
			return err
		}
		return mpi.Send(world, append(visited, rank), next, 0)
	}

	// Sendrecv works even when rank 0 is its own neighbour.
	visited := make([]int, size)
	if _, err := mpi.Sendrecv(ctx, world, []int{rank}, next, 0, visited, previous, 0); err != nil {
		return err
	}
	fmt.Println("the list visited", visited)
	return nil
}
