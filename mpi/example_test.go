package mpi_test

// An example needs a launcher, so it has no "Output" comment. TestExamples runs each on three ranks.

import (
	"context"
	"fmt"
	"log"

	"github.com/millrace-hpc/millrace/mpi"
)

// The folder "examples" has whole programs.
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

// Init suits a program that keeps its own main, or that shares a job with C.
func ExampleInit() {
	world, err := mpi.Init()
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("rank %d of %d\n", world.Rank(), world.Size())
	if err := mpi.Finalize(); err != nil {
		log.Fatal(err)
	}
}

// Each rank passes a number to the next, round a ring.
func ExampleIrecv() {
	mpi.Main(func(ctx context.Context, world *mpi.Comm) error {
		const tag = 0
		rank, size := world.Rank(), world.Size()
		got := []int{0}
		receive, err := mpi.Irecv(world, got, (rank+size-1)%size, tag)
		if err != nil {
			return err
		}
		if err := mpi.Send(world, []int{10 * rank}, (rank+1)%size, tag); err != nil {
			return err
		}
		status, err := receive.Wait(ctx)
		if err != nil {
			return err
		}
		fmt.Printf("rank %d got %d from rank %d\n", rank, got[0], status.Source)
		return nil
	})
}

// Rank 0 sends the middle column of a 3 × 3 matrix, which rank 1 receives as a plain slice.
func ExampleSendView() {
	mpi.Main(func(ctx context.Context, world *mpi.Comm) error {
		const tag = 0
		switch world.Rank() {
		case 0:
			matrix := []float64{1, 2, 3, 4, 5, 6, 7, 8, 9}
			return mpi.SendView(world, matrix, mpi.Strided(1, 3, 1, 3), 1, tag)
		case 1:
			column := make([]float64, 3)
			if _, err := mpi.Recv(ctx, world, column, 0, tag); err != nil {
				return err
			}
			fmt.Println("the column is", column)
		}
		return nil
	})
}

// A value may hold strings, slices and maps.
func ExampleBcastValue() {
	type settings struct {
		Name  string
		Sizes []int
	}
	mpi.Main(func(_ context.Context, world *mpi.Comm) error {
		var own settings
		if world.Rank() == 0 {
			own = settings{"grid", []int{64, 32}}
		}
		shared, err := mpi.BcastValue(world, own, 0)
		if err != nil {
			return err
		}
		fmt.Printf("rank %d has %v\n", world.Rank(), shared)
		return nil
	})
}

// Unless an operation is marked commutative, it combines the ranks in their order.
func ExampleAllreduceFunc() {
	mpi.Main(func(_ context.Context, world *mpi.Comm) error {
		path := []string{fmt.Sprint(world.Rank())}
		join := mpi.UserOp[string]{Func: func(a, b string) string { return a + "/" + b }}
		if err := mpi.AllreduceFunc(world, path, path, join); err != nil {
			return err
		}
		fmt.Printf("rank %d has %s\n", world.Rank(), path[0])
		return nil
	})
}

// The even and the odd ranks each get a communicator of their own.
func ExampleComm_Split() {
	mpi.Main(func(_ context.Context, world *mpi.Comm) error {
		half, err := world.Split(world.Rank()%2, world.Rank())
		if err != nil {
			return err
		}
		fmt.Printf("rank %d is rank %d of %d in its half\n", world.Rank(), half.Rank(), half.Size())
		return half.Free()
	})
}
