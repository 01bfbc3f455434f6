// Command compare measures "millrace bench" beside the same loops in C, on each
// installed MPI, and prints the ratios as a Markdown table. "make bench-mpi" runs it.
//
// Launches are interleaved, and a figure is the median of its launches, because
// the speed of a shared machine drifts.
package main

import (
	"bytes"
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"gonum.org/v1/gonum/stat"

	"github.com/millrace-hpc/millrace/bench"
	"github.com/millrace-hpc/millrace/bench/internal/chart"
	"github.com/millrace-hpc/millrace/internal/launch"
)

var (
	millrace = flag.String("millrace", "bin/millrace", "the command")
	peers    = flag.String("peers", "build/bench", "the folder of mpi-openmpi and mpi-mpich, built from bench/peers/mpi.c")
	rounds   = flag.Int("rounds", 5, "launches of each program")
	only     = flag.String("only", "", "run only what matches this regular expression, such as 'mpich allreduce 8 channel'")
	plots    = flag.String("plots", "", "instead of the table, plot sweeps over sizes into this folder")
)

func main() {
	log.SetFlags(0)
	log.SetPrefix("compare: ")
	flag.Parse()
	wanted, err := regexp.Compile(*only)
	if err != nil {
		log.Fatal(err)
	}
	if *rounds < 1 {
		log.Fatal("-rounds must be at least 1")
	}
	list, show := sweeps, plot
	if *plots == "" {
		list, show = trials, tabulate
		fmt.Println("| MPI     | Benchmark      |    Bytes | Layer   |         C |  Millrace | Unit | Time ÷ C's |")
		fmt.Println("|---------|----------------|---------:|---------|----------:|----------:|------|-----------:|")
	}
	for _, l := range launch.All() {
		if !l.Installed() {
			log.Printf("skipping %s, which is not installed", l.Name)
			continue
		}
		for _, t := range list {
			t.contenders = slices.DeleteFunc(slices.Clone(t.contenders), func(c contender) bool {
				return !wanted.MatchString(fmt.Sprintf("%s %s %d %s", l.Name, t.name, t.most, c.name))
			})
			if len(t.contenders) == 0 {
				continue
			}
			r, err := measure(l, t)
			if err == nil {
				err = show(l, t, r)
			}
			if err != nil {
				log.Fatal(err)
			}
		}
	}
}

// A point is a program, which is peer or a contender's name, and a size.
type point struct {
	program string
	bytes   int
}

const peer = "C"

// results hold each launch's figure at each point.
type results struct {
	figures map[point][]float64
	unit    string
}

func (r results) median(program string, bytes int) float64 {
	return stat.Quantile(0.5, stat.Empirical, slices.Sorted(slices.Values(r.figures[point{program, bytes}])), nil)
}

func measure(l launch.Launcher, t trial) (results, error) {
	r := results{figures: map[point][]float64{}}
	add := func(p point, figure float64) { r.figures[p] = append(r.figures[p], figure) }
	args := []string{t.name, "-i", fmt.Sprint(t.iterations), "-x", fmt.Sprint(t.iterations/10 + 1)}
	if t.most > 0 {
		args = append(args, "-m", fmt.Sprintf("%d:%d", t.least, t.most))
	}
	for range *rounds {
		output, err := run(l, filepath.Join(*peers, "mpi-"+l.Name), args)
		if err != nil {
			return r, err
		}
		for line := range strings.Lines(string(output)) {
			var size int
			var figure float64
			if _, err := fmt.Sscan(line, &size, &figure); err != nil {
				return r, fmt.Errorf("the C peer printed %q: %w", line, err)
			}
			add(point{peer, size}, figure)
		}
		for _, c := range t.contenders {
			var report bench.Report
			output, err := run(l, *millrace, slices.Concat([]string{"bench"}, args, c.flags, []string{"--json"}))
			if err == nil {
				err = json.Unmarshal(output, &report)
			}
			if err != nil {
				return r, err
			}
			r.unit = report.Unit
			for _, row := range report.Rows {
				add(point{c.name, row.Bytes}, row.Average)
			}
		}
	}
	return r, nil
}

func run(l launch.Launcher, program string, args []string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Minute)
	defer cancel()
	cmd := l.Command(ctx, 2, program, args...)
	cmd.Stderr = os.Stderr
	output, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("%v: %w", cmd, err)
	}
	return output, nil
}

func tabulate(l launch.Launcher, t trial, r results) error {
	for _, c := range t.contenders {
		theirs, ours := r.median(peer, t.most), r.median(c.name, t.most)
		ratio := ours / theirs
		if r.unit != "us" {
			ratio = theirs / ours
		}
		fmt.Printf("| %-7s | %-14s | %8d | %-7s | %9.2f | %9.2f | %-4s | %10.2f |\n",
			l.Name, t.name, t.most, c.name, theirs, ours, r.unit, ratio)
	}
	return nil
}

func plot(l launch.Launcher, t trial, r results) error {
	c := chart.Chart{Title: fmt.Sprintf("%s on two ranks, %s", t.name, l.Name), YLabel: "Latency (µs)"}
	for size := t.least; size <= t.most; size *= 2 {
		c.Add(peer, size, r.median(peer, size))
		for _, contender := range t.contenders {
			c.Add("Millrace "+contender.name, size, r.median(contender.name, size))
		}
	}
	var drawn bytes.Buffer
	if err := c.Draw(&drawn, "svg"); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(*plots, t.name+"-"+l.Name+".svg"), drawn.Bytes(), 0o666)
}
