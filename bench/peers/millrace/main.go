// Command millrace runs a pruned network through the library, with its inputs in memory as
// the other peers have theirs. ../model.h has the arguments.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"slices"
	"strconv"
	"time"

	"github.com/millrace-hpc/millrace"
	"github.com/millrace-hpc/millrace/sparse"
	"github.com/millrace-hpc/millrace/sparse/files"
)

func main() {
	if len(os.Args) < 4 {
		log.Fatal("usage: millrace WEIGHTS INPUTS RUNS ROWS WIDTH...")
	}
	runs, errRuns := strconv.Atoi(os.Args[3])
	threads, errThreads := strconv.Atoi(os.Getenv("OMP_NUM_THREADS"))
	if errors.Join(errRuns, errThreads) != nil || runs < 1 {
		log.Fatal("RUNS and OMP_NUM_THREADS must be positive numbers")
	}
	if err := run(context.Background(), os.Args[1], os.Args[2], runs, threads); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, weights, inputs string, runs, threads int) error {
	network, err := files.OpenNetwork(weights, files.Options{Activation: files.ReLU})
	if err != nil {
		return err
	}
	defer network.Close()
	file, err := files.OpenInputs[float32](inputs, network.Width(), files.Options{})
	if err != nil {
		return err
	}
	defer file.Close()
	rows, _ := file.Dims()
	batch, err := file.Slice(0, rows)
	if err != nil {
		return err
	}
	p, err := millrace.Open(ctx, network, millrace.Options[float32]{Device: millrace.CPU, Threads: threads, Sample: batch})
	if err != nil {
		return err
	}
	defer p.Close()

	var out *sparse.Output[float32]
	times := make([]time.Duration, runs)
	for i := range times {
		start := time.Now()
		if out, err = p.Infer(ctx, batch); err != nil {
			return err
		}
		times[i] = time.Since(start)
	}
	slices.Sort(times)
	sum := 0.0
	for _, y := range out.Values {
		sum += float64(y)
	}
	_, err = fmt.Printf("{\"sum\": %v, \"infer_seconds\": %v}\n", sum, times[runs/2].Seconds())
	return err
}
