package main

import (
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
	if !exists(built + file) {
		s.note("%s is not installed, and was not measured.", name)
		return &contender{name: name}
	}
	return program(name, append([]string{built + file}, args...)...)
}

func program(name string, argv ...string) *contender {
	return launched(name, func(ctx context.Context) *exec.Cmd { return exec.CommandContext(ctx, argv[0], argv[1:]...) })
}

// launched returns a contender that runs a command, which prints JSON.
func launched(name string, command func(context.Context) *exec.Cmd) *contender {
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
		r.process = time.Since(start).Seconds()
		r.memory = float64(launch.PeakMemory(cmd.ProcessState))
		err = json.Unmarshal(out, &r)
		return r, err
	}}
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
func (s *session) compare(slot, what, unit string, of func(*contender) float64, plain *contender, others ...*contender) {
	add := s.table(slot, 1, what, unit, "Time ÷ Millrace's")
	add(plain.name, figure(of(plain)), "")
	for _, e := range ran(others...) {
		add(title(e), figure(of(e)), figure(of(e)/of(plain)))
	}
}

// raceOnFiles races contenders on one network and its inputs, and fills the slots "times" and "peak".
func (s *session) raceOnFiles(ctx context.Context, network, inputs string, plain *contender, others ...*contender) error {
	work, top, err := s.raceBesidePeak(ctx, network, inputs, append([]*contender{plain}, others...)...)
	if err != nil {
		return err
	}
	s.compare("times", "Program", "Seconds", seconds, plain, others...)
	s.slots["peak"] = describePeak(work, plain, top)
	return nil
}

// raceBesidePeak races contenders that must agree. It returns the multiply-adds of one run, and the measure of peak.
func (s *session) raceBesidePeak(ctx context.Context, network, inputs string, all ...*contender) (work float64, top *contender, err error) {
	top = peak()
	if err := race(ctx, s.rounds, append(all, top)...); err != nil {
		return 0, nil, err
	}
	work, err = liveWork(ctx, network, inputs, all[0].results[0].Categories)
	return work, top, cmp.Or(agree(all...), err)
}

// title names a contender that has run, with its library's version if it gave one.
func title(e *contender) string {
	if library := strings.TrimSpace(e.results[0].Library); library != "" {
		return library
	}
	return e.name
}
