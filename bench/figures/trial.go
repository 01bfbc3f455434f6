package main

import (
	"cmp"
	"context"
	"fmt"
	"os/exec"
	"slices"
	"strings"

	"github.com/millrace-hpc/millrace/internal/testing/launch"
)

const mib = 1 << 20

// launchers returns those of the MPIs for which the C peer was built. With
// twoHosts, they put each of two ranks on a test host of its own.
func (s *session) launchers(ctx context.Context, twoHosts bool) (found []launch.Launcher, err error) {
	const script, unprivileged = "scripts/two-hosts", 77
	if twoHosts {
		probe := exec.CommandContext(ctx, script, "true")
		if _, err := output(probe); probe.ProcessState.ExitCode() == unprivileged {
			return nil, needs("root, to make the test hosts")
		} else if err != nil {
			return nil, err
		}
	}
	for _, l := range launch.All() {
		switch {
		case !l.Installed() || !exists(built+"mpi-"+l.Name):
			s.note("%s is not installed with its compiler, and was not measured.", mpiTitles[l.Name])
		case twoHosts:
			found = append(found, launch.Launcher{Name: l.Name, Argv: append([]string{script}, l.Argv...)})
		default:
			found = append(found, l)
		}
	}
	if found == nil {
		return nil, needs("Open MPI or MPICH, with its compiler")
	}
	return found, nil
}

// A trial is one microbenchmark on two ranks, over sizes that double.
type trial struct {
	name        string
	least, most int // bytes
	iterations  int
	headline    string // if set, README shows the trial under this name
}

func at(name string, size, iterations int) trial {
	return trial{name: name, least: size, most: size, iterations: iterations}
}

func (t trial) shownAs(headline string) trial { t.headline = headline; return t }

// isBandwidth reports whether its figures are MB/s, and not microseconds.
func (t trial) isBandwidth() bool { return strings.Contains(t.name, "bw") }

// A side is a way to run a trial. With no flags and no program, it is the C peer.
type side struct {
	name    string
	flags   []string // of "millrace bench"
	program string   // one that takes the arguments of the C peer
}

var (
	inC       = side{name: "C"}
	inMPI     = side{name: "Millrace mpi", flags: []string{"--api", "mpi"}}
	inChannel = side{name: "Millrace channel", flags: []string{"--api", "channel"}}
	inShared  = side{name: "Millrace shared", flags: []string{"--api", "channel", "--shared"}}
)

// measure races the sides, and returns a contender for each.
func (s *session) measure(ctx context.Context, l launch.Launcher, t trial, sides ...side) ([]*contender, error) {
	iterations := s.scaled(t.iterations)
	args := []string{t.name, "-i", fmt.Sprint(iterations), "-x", fmt.Sprint(iterations/10 + 1)}
	if t.most > 0 {
		args = append(args, "-m", fmt.Sprintf("%d:%d", t.least, t.most))
	}
	var all []*contender
	for _, side := range sides {
		all = append(all, side.contender(l, args))
	}
	if err := race(ctx, s.rounds, all...); err != nil {
		return nil, err
	}
	for _, c := range all {
		if slices.ContainsFunc(c.results, func(r result) bool { return r.average(t.most) <= 0 }) {
			return nil, fmt.Errorf("%s: %s gave no figure for %d bytes", c.name, t.name, t.most)
		}
	}
	return all, nil
}

func (s side) contender(l launch.Launcher, args []string) *contender {
	program := built + cmp.Or(s.program, "mpi-"+l.Name)
	if s.flags != nil {
		program, args = millrace, slices.Concat([]string{"bench"}, args, s.flags, []string{"--json"})
	}
	return launched(s.name, func(ctx context.Context) *exec.Cmd { return l.Command(ctx, 2, program, args...) })
}
