// Command millrace runs networks through the library, with their inputs in memory as the
// other peers have theirs. OMP_NUM_THREADS sets its threads.
//
//	millrace CASE...
//
// A case is the JSON of a [modelCase]. For each it prints a line of JSON, as ../model.h does.
package main

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"os"
	"runtime/debug"
	"slices"
	"strconv"
	"time"

	"github.com/millrace-hpc/millrace"
	"github.com/millrace-hpc/millrace/sparse"
	"github.com/millrace-hpc/millrace/sparse/files"
)

type modelCase struct {
	Network, Inputs string
	Activation      files.Activation // for a file that doesn't name its own
	Runs            int
	Top             int  // if not zero, only so many best classes of each row are returned and summed
	CategoriesOnly  bool // if set with no Top, no activation is returned
}

func main() {
	threads, err := strconv.Atoi(os.Getenv("OMP_NUM_THREADS"))
	if err != nil || len(os.Args) < 2 {
		log.Fatal("usage: OMP_NUM_THREADS=N millrace CASE...")
	}
	for _, text := range os.Args[1:] {
		var c modelCase
		if err := json.Unmarshal([]byte(text), &c); err != nil || c.Runs < 1 {
			log.Fatalf("the case %s is not a JSON object with at least one run", text)
		}
		if err := c.run(context.Background(), threads); err != nil {
			log.Fatal(err)
		}
		debug.FreeOSMemory() // so that no case pays for collecting the last one's layers
	}
}

func (c modelCase) run(ctx context.Context, threads int) error {
	network, err := files.OpenNetwork(c.Network, files.Options{Activation: c.Activation})
	if err != nil {
		return err
	}
	defer network.Close()
	file, err := files.OpenInputs[float32](c.Inputs, network.Width(), files.Options{})
	if err != nil {
		return err
	}
	defer file.Close()
	rows, _ := file.Dims()
	batch, err := file.Slice(0, rows)
	if err != nil {
		return err
	}
	p, err := millrace.Open(ctx, network, millrace.Options[float32]{
		Device: millrace.CPU, Threads: threads, Sample: batch, Top: c.Top, CategoriesOnly: c.CategoriesOnly || c.Top > 0,
	})
	if err != nil {
		return err
	}
	defer p.Close()

	var out *sparse.Output[float32]
	times := make([]time.Duration, c.Runs)
	for i := range times {
		start := time.Now()
		if out, err = p.Infer(ctx, batch); err != nil {
			return err
		}
		times[i] = time.Since(start)
	}
	slices.Sort(times)
	sum := 0.0
	for _, y := range slices.Concat(out.Values, out.Best.Scores) {
		sum += float64(y)
	}
	_, err = fmt.Printf("{\"sum\": %v, \"categories\": %d, \"infer_seconds\": %v}\n", sum, len(out.Live), times[c.Runs/2].Seconds())
	return err
}
