package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os/exec"
	"slices"
	"strings"

	"github.com/millrace-hpc/millrace/bench"
	"github.com/millrace-hpc/millrace/internal/testing/launch"
)

const mib = 1 << 20

// sameSettings go to C and to Millrace alike. They are what Millrace's
// workarounds would otherwise set on its side alone.
var sameSettings = []string{
	"OMPI_MCA_btl_tcp_flags=send,inplace,need-ack,need-csum,hetero-rdma",
	"OMPI_MCA_mpi_leave_pinned=0",
	"UCX_RCACHE_ENABLE=n",
	"UCX_WARN_UNUSED_ENV_VARS=n",
}

// oneHost returns the launchers of the MPIs for which the C peer was built.
func (s *session) oneHost() (found []launch.Launcher, err error) {
	for _, l := range launch.All() {
		if l.Installed() && exists(built+"mpi-"+l.Name) {
			found = append(found, l)
		} else {
			s.note("%s is not installed with its compiler, and was not measured.", mpiTitles[l.Name])
		}
	}
	if found == nil {
		return nil, needs("Open MPI or MPICH, with its compiler")
	}
	return found, nil
}

// twoHosts returns launchers that put each of two ranks on a test host of its own.
func (s *session) twoHosts(ctx context.Context) ([]launch.Launcher, error) {
	const script, unprivileged = "scripts/two-hosts", 77
	probe := exec.CommandContext(ctx, script, "true")
	if _, err := output(probe); probe.ProcessState.ExitCode() == unprivileged {
		return nil, needs("root, to make the test hosts")
	} else if err != nil {
		return nil, err
	}
	launchers, err := s.oneHost()
	for i, l := range launchers {
		launchers[i] = launch.Launcher{Name: l.Name, Argv: slices.Concat([]string{script}, l.Argv)}
	}
	return launchers, err
}

// A trial is one microbenchmark on two ranks, over sizes that double.
type trial struct {
	name        string
	least, most int // bytes
	iterations  int
}

func at(name string, size, iterations int) trial { return trial{name, size, size, iterations} }

// isBandwidth reports whether its figures are MB/s, and not microseconds.
func (t trial) isBandwidth() bool { return strings.Contains(t.name, "bw") }

// A side is a way to run a trial.
type side struct {
	name        string
	inC         bool
	program     string   // if set, one that stands in for "millrace bench", and prints as C does
	flags       []string // of "millrace bench"
	mpiDefaults bool     // whether it goes without sameSettings
}

var (
	inC       = side{name: "C", inC: true}
	inMPI     = side{name: "Millrace mpi"}
	inChannel = side{name: "Millrace channel", flags: []string{"--api", "channel"}}
	inShared  = side{name: "Millrace shared", flags: []string{"--api", "channel", "--shared"}}
)

// bySize holds the figure for each size in bytes.
type bySize map[int]float64

// measure races the sides, and returns the medians of each.
func (s *session) measure(ctx context.Context, l launch.Launcher, t trial, sides ...side) ([]bySize, error) {
	iterations := s.scaled(t.iterations)
	args := []string{t.name, "-i", fmt.Sprint(iterations), "-x", fmt.Sprint(iterations/10 + 1)}
	if t.most > 0 {
		args = append(args, "-m", fmt.Sprintf("%d:%d", t.least, t.most))
	}
	var contenders []*contender[bySize]
	for _, side := range sides {
		contenders = append(contenders, &contender[bySize]{name: side.name, run: func(ctx context.Context) (bySize, error) {
			figures, err := side.launch(ctx, l, args)
			if err == nil && figures[t.most] <= 0 {
				err = fmt.Errorf("%s gave no figure for %d bytes", t.name, t.most)
			}
			return figures, err
		}})
	}
	if err := race(ctx, s.rounds, contenders...); err != nil {
		return nil, err
	}
	medians := make([]bySize, len(sides))
	for i, c := range contenders {
		medians[i] = bySize{}
		for size := range c.results[0] {
			medians[i][size] = c.median(func(r bySize) float64 { return r[size] })
		}
	}
	return medians, nil
}

func (s side) launch(ctx context.Context, l launch.Launcher, args []string) (bySize, error) {
	program, parse := built+"mpi-"+l.Name, parsePeer
	if s.program != "" {
		program = built + s.program
	} else if !s.inC {
		program, parse = millrace, parseReport
		args = slices.Concat([]string{"bench"}, args, s.flags, []string{"--json"})
	}
	cmd := l.Command(ctx, 2, program, args...)
	if !s.mpiDefaults {
		cmd.Env = append(cmd.Env, sameSettings...)
	}
	out, err := output(cmd)
	if err != nil {
		return nil, err
	}
	return parse(out)
}

func parsePeer(out []byte) (bySize, error) {
	figures := bySize{}
	for line := range strings.Lines(string(out)) {
		var size int
		var value float64
		if _, err := fmt.Sscan(line, &size, &value); err != nil {
			return nil, fmt.Errorf("it printed %q: %w", line, err)
		}
		figures[size] = value
	}
	return figures, nil
}

func parseReport(out []byte) (bySize, error) {
	var report bench.Report
	err := json.Unmarshal(out, &report)
	figures := bySize{}
	for _, row := range report.Rows {
		figures[row.Bytes] = row.Average
	}
	return figures, err
}

// headlines name the trials that README shows.
type headlines map[trial]string

// besideC fills the slot "times" with each trial on each MPI, in C and on the
// other sides. A headline is about the first of those, on the MPI where it fares worse.
func (s *session) besideC(ctx context.Context, launchers []launch.Launcher, trials []trial, shown headlines, others ...side) error {
	titles := []string{"Benchmark", "Size", "MPI", "C"}
	for _, other := range others {
		titles = append(titles, other.name, "Time ÷ C's")
	}
	add := s.table("times", 3, titles...)
	for _, t := range trials {
		unit := "µs"
		if t.isBandwidth() {
			unit = "MB/s"
		}
		worst, worstMPI := 0.0, ""
		for _, l := range launchers {
			medians, err := s.measure(ctx, l, t, slices.Concat([]side{inC}, others)...)
			if err != nil {
				return err
			}
			c := medians[0][t.most]
			cells := []string{"`" + t.name + "`, " + unit, byteSize(t.most), mpiTitles[l.Name], figure(c)}
			for i, other := range medians[1:] {
				ratio := other[t.most] / c
				if t.isBandwidth() {
					ratio = 1 / ratio
				}
				if i == 0 && ratio > worst {
					worst, worstMPI = ratio, mpiTitles[l.Name]
				}
				cells = append(cells, figure(other[t.most]), fmt.Sprintf("%.2f", ratio))
			}
			add(cells...)
		}
		if what, ok := shown[t]; ok {
			s.headline(what, "C on "+worstMPI, 1/worst)
		}
	}
	return nil
}
