// Guest is a cobra command that shares its job, or its process, with C.
package main

/*
#cgo LDFLAGS: -ldl
#include <dlfcn.h>
#include <stdint.h>
#include <stdlib.h>

// call runs a function of host.c, which the environment names.
static intptr_t call(const char *name) {
    intptr_t (*function)(void) = dlsym(dlopen(getenv("HOST_LIBRARY"), RTLD_NOW | RTLD_GLOBAL), name);
    return function();
}
*/
import "C"

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/millrace-hpc/millrace/collectives"
	"github.com/millrace-hpc/millrace/mpi"
)

func host(function string) uintptr { return uintptr(C.call(C.CString(function))) }

func main() {
	root := &cobra.Command{SilenceUsage: true}
	for name, run := range map[string]func(context.Context) error{
		"mixed": mixed, "adopt-mixed": adoptMixed, "adopt": adopt, "adopt-in-main": adoptInMain, "funneled": funneled, "bad-call": badCall,
	} {
		root.AddCommand(&cobra.Command{Use: name, RunE: func(cmd *cobra.Command, _ []string) error { return run(cmd.Context()) }})
	}
	if root.Execute() != nil {
		os.Exit(1)
	}
	fmt.Println("Go returned to main")
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func expect[T comparable](what string, got, want T) {
	if got != want {
		panic(fmt.Sprintf("%s is %v, not %v", what, got, want))
	}
}

// mixed makes the calls of peer.c and peer.py, in their order.
func mixed(ctx context.Context) (err error) {
	world := must(mpi.Init())
	defer fmt.Println("a deferred call ran")
	defer func() {
		if failure := recover(); failure != nil { // Finalize would wait for the others
			fmt.Println(failure)
			world.Abort(1)
		}
		err = mpi.Finalize()
	}()
	me, size := world.Rank(), world.Size()
	before := (me + size - 1) % size

	token := []float64{float64(me)}
	must(mpi.Sendrecv(ctx, world, token, (me+1)%size, 7, token, before, 7))
	expect("the token", token[0], float64(before))

	largeMessages(ctx, world)
	window(world)
	file(world)

	// Long enough to be cut into segments, whose size depends on the datatype.
	points := make([][3]float64, 100_001)
	points[100_000][2] = float64(me + 1)
	check(mpi.Bcast(world, points, 0))
	expect("the last point", points[100_000][2], 1)

	sums := make([]int32, 1<<15)
	sums[0] = int32(me)
	check(mpi.Allreduce(world, sums, sums, mpi.Sum))
	must(must(mpi.Iallreduce(world, sums, sums, mpi.Max)).Wait(ctx))
	expect("the sum", int(sums[0]), size*(size-1)/2)

	blocks, counts := make([]int, size), make([]int, size)
	for rank := range size {
		blocks[rank], counts[rank] = me*size+rank, 1
	}
	check(mpi.Alltoall(world, blocks, blocks))
	expect("the last block", blocks[size-1], (size-1)*size+me)
	check(mpi.Allgatherv(world, []int{me}, blocks, counts))
	expect("the last rank", blocks[size-1], size-1)

	expect("the copy's size", must(world.Create(must(world.Group()))).Size(), size)
	expect("the row's size", must(must(world.CartCreate([]int{1, size}, nil)).Sub(false, true)).Size(), size)

	goRanks := must(world.Split(0, me))
	channel := must(collectives.Open(goRanks))
	count := []int{1}
	check(collectives.AllReduce(ctx, channel.Key("count"), count, collectives.Sum))
	expect("the count of Go's ranks", count[0], goRanks.Size())
	check(channel.Close())
	expect("Self's size", mpi.Self().Size(), 1)
	return world.Barrier()
}

// large doubles are past every MPI's eager limit, and past the length from which Open MPI's TCP puts.
const large = 1 << 16

// field returns the doubles that a rank sends.
func field(rank int) []float64 {
	values := make([]float64, large)
	for i := range values {
		values[i] = float64(rank*large + i)
	}
	return values
}

func largeMessages(ctx context.Context, world *mpi.Comm) {
	me, size := world.Rank(), world.Size()
	before, after := (me+size-1)%size, (me+1)%size
	mine, theirs, got := field(me), field(before), make([]float64, large)
	must(mpi.Sendrecv(ctx, world, mine, after, 1, got, before, 1))
	expect("that a large message is whole", slices.Equal(got, theirs), true)

	clear(got)
	evens, odds := mpi.Strided(0, large/2, 1, 2), mpi.Strided(1, large/2, 1, 2)
	must(mpi.SendrecvView(ctx, world, mine, evens, after, 2, got, odds, before, 2))
	expect("the end of a view", [2]float64(got[large-2:]), [2]float64{0, theirs[large-2]})

	// Only Go's ranks have too little room. Memory from Alloc is never staged, so an overrun would land in it.
	short := must(mpi.Alloc[float64](large))
	for _, ring := range [][2]int{{after, before}, {me, me}} {
		_, err := mpi.Sendrecv(ctx, world, mine, ring[0], 3, short[:100], ring[1], 3)
		expect(fmt.Sprintf("that %v is a truncation", err), errors.Is(err, mpi.ErrTruncate), true)
		expect(fmt.Sprint("what rank ", ring[1], " wrote past a short buffer"), slices.Max(short[100:]), 0)
	}
	check(mpi.Free(short))
}

func window(world *mpi.Comm) {
	me, size := world.Rank(), world.Size()
	after := (me + 1) % size
	w := must(mpi.AllocRemote[float64](world, large))
	check(w.Fence())
	check(mpi.Put(w, field(me), after, 0))
	check(w.Fence())
	check(mpi.Accumulate(w, []float64{0.5}, me, 0, mpi.Sum))
	check(w.Fence())
	got, want := make([]float64, large), field(me)
	check(mpi.Get(w, got, after, 0))
	check(w.Fence())
	want[0] += 0.5
	expect("that the next rank's window is right", slices.Equal(got, want), true)
	check(w.Free())
}

// file interleaves the ranks' doubles, and reads back those of the next rank.
func file(world *mpi.Comm) {
	me, size := world.Rank(), world.Size()
	after := (me + 1) % size
	f := must(mpi.OpenFile(world, os.Getenv("SHARED_FILE"), os.O_CREATE|os.O_RDWR, nil))
	check(mpi.SetFileView[float64](f, 0, mpi.Strided(me, large, 1, size)))
	check(mpi.WriteAtAll(f, field(me), 0))
	check(f.Sync())
	check(world.Barrier())
	check(f.Sync())
	check(mpi.SetFileView[float64](f, 0, mpi.Strided(after, large, 1, size)))
	got := make([]float64, large)
	expect("the count read", must(mpi.ReadAtAll(f, got, 0)), large)
	expect("that the next rank's part of the file is right", slices.Equal(got, field(after)), true)
	check(f.Close())
}

func adoptMixed(ctx context.Context) error {
	host("start")
	check(mixed(ctx))
	host("finish")
	return mpi.Finalize()
}

func adopt(context.Context) error {
	host("start")
	world := must(mpi.Init())
	reversed := must(mpi.FromHandle(host("reversed")))
	expect("the reversed rank", reversed.Rank(), world.Size()-1-world.Rank())
	expect("the world from C", must(mpi.FromHandle(host("world"))), world)
	expect("no communicator", must(mpi.FromHandle(host("null"))), nil)

	// An error is returned to Go, though C left it fatal.
	must(mpi.Isend(reversed, make([]int, 2), 1-reversed.Rank(), 0))
	check(reversed.Barrier())
	_, err := mpi.Recv(context.Background(), reversed, make([]int, 1), 1-reversed.Rank(), 0)
	expect(fmt.Sprintf("that %#v is a truncation", err), errors.Is(err, mpi.ErrTruncate), true)

	check(errors.Join(reversed.Free(), mpi.Finalize()))
	expect("a call after Finalize", world.Barrier() != nil, true)
	host("finish")
	defer outliveRankZero(world)
	return mpi.Finalize()
}

// outliveRankZero gives the launcher time to kill this rank, if it takes rank 0's exit for a failure.
func outliveRankZero(world *mpi.Comm) {
	time.Sleep(time.Duration(world.Rank()) * 500 * time.Millisecond)
	fmt.Println("this rank outlived MPI")
}

func adoptInMain(context.Context) error {
	host("start")
	mpi.Main(func(_ context.Context, world *mpi.Comm) error {
		fmt.Println("Main has", world.Size(), "ranks")
		return nil
	})
	return nil
}

func funneled(context.Context) error {
	host("start_funneled")
	_, err := mpi.Init()
	host("finish")
	return err
}

func badCall(context.Context) error {
	mpi.Main(func(context.Context, *mpi.Comm) error {
		host("bad_call")
		fmt.Println("C carried on")
		return nil
	})
	return nil
}
