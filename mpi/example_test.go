package mpi_test

// An example that needs a launcher has no "Output" comment. TestExamples runs each on three ranks.

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"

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

// Each rank of a ring owns four nodes of a mesh. It sends two that the next rank needs, and receives two ghosts.
func ExampleIndexed() {
	mpi.Main(func(ctx context.Context, world *mpi.Comm) error {
		const tag = 0
		rank, size := world.Rank(), world.Size()
		nodes := []int{10 * rank, 10*rank + 1, 10*rank + 2, 10*rank + 3, -1, -1}
		shared, ghosts := mpi.Indexed([]int{3, 0}), mpi.Span(4, 2)
		_, err := mpi.SendrecvView(ctx, world, nodes, shared, (rank+1)%size, tag, nodes, ghosts, (rank+size-1)%size, tag)
		fmt.Println("rank", rank, "has", nodes)
		return err
	})
}

// The first and the last column of a 3 × 4 matrix make one view, and so one message.
func ExampleUnion() {
	sides := mpi.Union(mpi.Strided(0, 3, 1, 4), mpi.Strided(3, 3, 1, 4))
	fmt.Println(sides)
	// Output: 6 elements: 0, 4, 8, 3, 7, 11
}

func ExampleView_Len() {
	face := mpi.Subarray([]int{8, 8, 8}, []int{6, 6, 1}, []int{1, 1, 7})
	packed := make([]float64, face.Len())
	fmt.Println(len(packed))
	// Output: 36
}

func ExampleView_String() {
	fmt.Println(mpi.Repeat(mpi.Indexed([]int{0, 1, 2, 6}), 10).String())
	// Output: 4 elements in every 10: 0-2, 6
}

// A file holds one time step after another, and each rank has two numbers of each.
func ExampleRepeat() {
	mpi.Main(func(_ context.Context, world *mpi.Comm) error {
		name, err := mpi.BcastValue(world, filepath.Join(os.TempDir(), fmt.Sprint("steps-", os.Getpid())), 0)
		if err != nil {
			return err
		}
		f, err := mpi.OpenFile(world, name, os.O_CREATE|os.O_EXCL|os.O_WRONLY, nil)
		if err != nil {
			return err
		}
		own := mpi.Span(2*world.Rank(), 2)
		err = mpi.SetFileView[byte](f, 0, mpi.Repeat(own, 2*world.Size()))
		for step := 0; step < 2 && err == nil; step++ {
			value := byte(10*step + world.Rank())
			err = mpi.WriteAtAll(f, []byte{value, value}, int64(step*own.Len()))
		}
		if err = errors.Join(err, f.Close(), world.Barrier()); err != nil || world.Rank() != 0 {
			return err
		}
		stored, err := os.ReadFile(name)
		fmt.Printf("the file holds %d\n", stored)
		return errors.Join(err, os.Remove(name))
	})
}

// An array is reduced number by number.
func ExampleAllreduce_arrays() {
	mpi.Main(func(_ context.Context, world *mpi.Comm) error {
		forces := [][3]float64{{float64(world.Rank()), 1, 0}, {0, 0, -1}}
		err := mpi.Allreduce(world, forces, forces, mpi.Sum)
		fmt.Println("rank", world.Rank(), "has the forces", forces)
		return err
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
