package main

import (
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

// A trial is one loop of bench/peers/mpi.c and bench/peers/messages, at one size on two ranks.
type trial struct {
	name              string
	bytes, iterations int
	headline          string // if set, README shows the trial under this name
}

func at(name string, bytes, iterations int) trial {
	return trial{name: name, bytes: bytes, iterations: iterations}
}

func (t trial) shownAs(headline string) trial { t.headline = headline; return t }

// isBandwidth reports whether its figures are MB/s, and not microseconds.
func (t trial) isBandwidth() bool { return strings.Contains(t.name, "bw") }

// slowdown returns one side's time over another's.
func (t trial) slowdown(side, other *contender) ratio {
	if t.isBandwidth() {
		side, other = other, side
	}
	return ratioOf(figures(side), figures(other))
}

// A side is a program that runs trials.
type side struct {
	name string
	api  string // of bench/peers/messages
	peer string // or else a program that is built for each MPI
}

var (
	inC       = side{name: "C", peer: "mpi"}
	atFloor   = side{name: "The floor", peer: "floor"}
	inMPI     = side{name: "Millrace mpi", api: "mpi"}
	inChannel = side{name: "Millrace channel", api: "channel"}
	inShared  = side{name: "Millrace shared", api: "shared"}
)

// running returns a contender with a case for each trial. A launch takes longer than a trial, so one runs them all.
func (s *session) running(trials []trial, side side, l launch.Launcher) *contender {
	argv := []string{built + "messages", side.api}
	if side.peer != "" {
		argv = []string{built + side.peer + "-" + l.Name}
	}
	for _, t := range trials {
		argv = append(argv, fmt.Sprintf("%s:%d:%d", t.name, t.bytes, s.scaled(t.iterations)))
	}
	return launched(side.name, len(trials), func(ctx context.Context) *exec.Cmd { return l.Command(ctx, 2, argv[0], argv[1:]...) })
}

// A heat is the sides of some trials on one MPI.
type heat struct {
	mpi   string
	sides []*contender
}

// raceTrials runs trials on each MPI, and on each side.
func (s *session) raceTrials(ctx context.Context, twoHosts bool, trials []trial, sides ...side) ([]heat, error) {
	launchers, err := s.launchers(ctx, twoHosts)
	if err != nil {
		return nil, err
	}
	var heats []heat
	var all []*contender
	for _, l := range launchers {
		h := heat{mpi: l.Name}
		for _, side := range sides {
			h.sides = append(h.sides, s.running(trials, side, l))
		}
		heats, all = append(heats, h), slices.Concat(all, h.sides)
	}
	return heats, race(ctx, s.rounds, all...)
}
