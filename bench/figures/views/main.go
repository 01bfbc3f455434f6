// Views times the two loops of bench/peers/mpi.c that "millrace bench" lacks, with
// the same arguments and output.
//
//	mpirun -n 2 views latency_view|write_all -m SIZE:SIZE -i ITERATIONS -x WARMUP
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/millrace-hpc/millrace/mpi"
)

// Each loop takes runs of this many float64, with gaps as long between them.
const run = 128

func main() { mpi.Main(measure) }

func measure(ctx context.Context, world *mpi.Comm) error {
	if len(os.Args) < 2 || world.Size() != 2 {
		return errors.New("this needs the name of a loop, and 2 ranks")
	}
	sizes, iterations, warmup := flag.String("m", "", "SIZE:SIZE"), flag.Int("i", 1, "iterations"), flag.Int("x", 0, "warm-up")
	if err := flag.CommandLine.Parse(os.Args[2:]); err != nil {
		return err
	}
	var size int
	if _, err := fmt.Sscanf(*sizes, "%d:", &size); err != nil {
		return fmt.Errorf("-m %s: %w", *sizes, err)
	}
	me, n := world.Rank(), size/8
	send, recv := make([]float64, 2*n), make([]float64, 2*n)
	for i := range send {
		send[i], recv[i] = 1, 1
	}
	view := mpi.Strided(0, n/run, run, 2*run)

	share, step := 0.5, func() (err error) {
		if me == 0 {
			err = mpi.SendView(world, send, view, 1, 0)
		}
		if err == nil {
			_, err = mpi.RecvView(ctx, world, recv, view, 1-me, 0)
		}
		if err == nil && me == 1 {
			err = mpi.SendView(world, send, view, 0, 0)
		}
		return err
	}
	var f *mpi.File
	if os.Args[1] == "write_all" {
		name, err := mpi.BcastValue(world, filepath.Join(os.TempDir(), fmt.Sprint("millrace-write-", os.Getpid())), 0)
		if err != nil {
			return err
		}
		if f, err = mpi.OpenFile(world, name, os.O_CREATE|os.O_EXCL|os.O_RDWR, nil); err != nil {
			return err
		}
		defer os.Remove(name)
		if err := mpi.SetFileView[float64](f, int64(8*run*me), view); err != nil {
			return err
		}
		share, step = 1, func() error { return mpi.WriteAtAll(f, send[:n], 0) }
	}

	var start time.Time
	for i := range *warmup + *iterations {
		if i == *warmup {
			start = time.Now()
		}
		if err := step(); err != nil {
			return err
		}
	}
	if me == 0 {
		fmt.Printf("{\"rows\": [{\"bytes\": %d, \"average\": %.4f}]}\n", size, share*time.Since(start).Seconds()*1e6/float64(*iterations))
	}
	return f.Close()
}
