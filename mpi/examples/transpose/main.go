// Transpose transposes a square matrix whose rows are dealt out among the ranks.
// Each rank puts its rows straight into the columns of the others' parts, with no
// packing and no receive, and then checks its own part.
//
//	go build ./mpi/examples/transpose && mpirun -n 4 ./transpose
package main

import (
	"context"
	"fmt"

	"github.com/millrace-hpc/millrace/mpi"
)

const order = 50

func element(row, col int) float64 { return float64(row*order + col) }

func main() { mpi.Main(transpose) }

func transpose(_ context.Context, world *mpi.Comm) error {
	first := func(rank int) int { return order * rank / world.Size() }
	rows := func(rank int) int { return first(rank+1) - first(rank) }
	me := world.Rank()

	a := make([]float64, rows(me)*order)
	for i := range a {
		a[i] = element(first(me)+i/order, i%order)
	}
	lengths := make([]int, world.Size())
	for rank := range lengths {
		lengths[rank] = rows(rank) * order
	}
	b, err := mpi.AllocRemote[float64](world, lengths...)
	if err != nil {
		return err
	}

	if err := b.Fence(); err != nil {
		return err
	}
	for rank := range world.Size() {
		for i := range rows(me) {
			row := mpi.Span(i*order+first(rank), rows(rank))
			column := mpi.Strided(first(me)+i, rows(rank), 1, order)
			if err := mpi.PutView(b, a, row, rank, column); err != nil {
				return err
			}
		}
	}
	if err := b.Fence(); err != nil {
		return err
	}

	for i, got := range b.Local() {
		if row, col := first(me)+i/order, i%order; got != element(col, row) {
			return fmt.Errorf("element %d, %d is %v, not %v", row, col, got, element(col, row))
		}
	}
	checked, err := mpi.ReduceValue(world, len(b.Local()), mpi.Sum, 0)
	if err != nil {
		return err
	}
	if me == 0 {
		fmt.Println("all", checked, "elements of the transpose are right")
	}
	return b.Free()
}
