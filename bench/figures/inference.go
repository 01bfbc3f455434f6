package main

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/millrace-hpc/millrace/internal/testing/launch"
)

const (
	threads = 2 // what every contender gets in all
	layers  = 120
)

// Data files.
const (
	officialLayers = "challenge/neuron1024.tar.gz"
	officialInputs = "challenge/sparse-images-1024.tsv.gz"
	officialTruth  = "challenge/neuron1024-l120-categories.tsv"
	mnistImages    = "mnist/train-images-idx3-ubyte.gz"
)

// ours runs the command on one rank that has all the threads.
func ours(name string, args ...string) *contender {
	return program(name, slices.Concat([]string{millrace}, args, []string{"--device", "cpu", "--threads", fmt.Sprint(threads), "--json"})...)
}

// peer runs a program of bench/peers. If that was not built, it has no results, and the page says so.
func (s *session) peer(name, file string, args ...string) *contender {
	return s.peerOfCases(name, file, 1, args)
}

func (s *session) peerOfCases(name, file string, cases int, args []string) *contender {
	if !exists(built + file) {
		s.note("%s is not installed, and was not measured.", name)
		return &contender{name: name}
	}
	return launched(name, cases, func(ctx context.Context) *exec.Cmd { return exec.CommandContext(ctx, built+file, args...) })
}

func program(name string, argv ...string) *contender {
	return launched(name, 1, func(ctx context.Context) *exec.Cmd { return exec.CommandContext(ctx, argv[0], argv[1:]...) })
}

// launched returns a contender that runs a command, which prints a JSON object for each of some cases.
func launched(name string, cases int, command func(context.Context) *exec.Cmd) *contender {
	return &contender{name: name, run: func(ctx context.Context) (r result, err error) {
		cmd := command(ctx)
		cmd.Env = append(cmd.Environ(), fmt.Sprint("OMP_NUM_THREADS=", threads), fmt.Sprint("OPENBLAS_NUM_THREADS=", threads))
		if err := launch.ForgetOwnPeak(); err != nil {
			return r, err
		}
		start := time.Now()
		out, err := output(cmd)
		if err != nil {
			return r, err
		}
		took := time.Since(start)
		if r, err = decode(out, cases); err != nil {
			return r, fmt.Errorf("%s: %w", cmd, err)
		}
		r.process, r.memory = took.Seconds(), float64(launch.PeakMemory(cmd.ProcessState))
		return r, nil
	}}
}

func decode(printed []byte, cases int) (result, error) {
	all, decoder := make([]result, cases), json.NewDecoder(bytes.NewReader(printed))
	for i := range all {
		if err := decoder.Decode(&all[i]); err != nil {
			return result{}, fmt.Errorf("result %d of %d: %w", i+1, cases, err)
		}
	}
	first := all[0]
	first.cases = all
	return first, nil
}

// agree returns an error unless every run of the contenders found as many categories.
func agree(contenders ...*contender) error {
	want := contenders[0].results[0].Categories
	for _, e := range contenders {
		for _, r := range e.results {
			if r.Categories != want {
				return fmt.Errorf("%s found %d categories, and %s %d", contenders[0].name, want, e.name, r.Categories)
			}
		}
	}
	return nil
}

// compare fills a slot with a table of times, beside that of plain. what and unit head its first two columns.
func (s *session) compare(slot, what, unit string, of func(*contender) sample, plain *contender, others ...*contender) {
	add := s.table(slot, 1, what, unit, "Time ÷ Millrace's")
	add(plain.name, of(plain).String(), "")
	for _, e := range ran(others...) {
		add(title(e), of(e).String(), ratioOf(of(e), of(plain)).String())
	}
}

// raceOnFiles races contenders on one network and its inputs, and fills the slots "times" and "peak".
func (s *session) raceOnFiles(ctx context.Context, network, inputs string, plain *contender, others ...*contender) error {
	all, top := append([]*contender{plain}, others...), peak()
	if err := race(ctx, s.rounds, append(all, top)...); err != nil {
		return err
	}
	work, err := liveWork(ctx, network, inputs, plain.results[0].Categories)
	if err := cmp.Or(agree(all...), err); err != nil {
		return err
	}
	s.compare("times", "Program", "Seconds", seconds, plain, others...)
	s.slots["peak"] = describePeak(work, plain, top)
	return nil
}

// speedupCell returns a table's cell for a peer's time over that of ours, which is empty if the peer did not run.
func speedupCell(ours, peer *contender) string {
	if peer.results == nil {
		return ""
	}
	return speedup(ours, peer).String()
}

// fastest returns the quickest of the contenders that ran, or nil.
func fastest(contenders ...*contender) *contender {
	if contenders = ran(contenders...); len(contenders) == 0 {
		return nil
	}
	return slices.MinFunc(contenders, func(a, b *contender) int { return cmp.Compare(seconds(a).median(), seconds(b).median()) })
}

// title names a contender that has run, with its library's version if it gave one.
func title(e *contender) string {
	if library := strings.TrimSpace(e.results[0].Library); library != "" {
		return library
	}
	return e.name
}
