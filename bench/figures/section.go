package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// A section is a part of the page that can be measured alone.
type section struct {
	name   string // for -only, and of its template
	rounds int    // at least five, if a ratio may be near 1
	slow   bool   // whether it runs only when asked for

	// measure fills in the session's report. It returns a [needs] if this machine can't.
	measure func(context.Context, *session) error
}

// sections are in the page's order.
var sections = []section{
	{name: "official", rounds: 5, measure: official},
	{name: "random", rounds: 5, measure: random},
	{name: "sparsity", rounds: 5, measure: sparsity},
	{name: "inputs", rounds: 5, measure: sparseInputs},
	{name: "classes", rounds: 5, measure: manyClasses},
	{name: "calls", rounds: 5, measure: calls},
	{name: "pruned", rounds: 5, measure: pruned},
	{name: "activations", rounds: 5, measure: activations},
	{name: "wide", rounds: 1, slow: true, measure: wide},
	{name: "twelve", rounds: 1, slow: true, measure: twelve},
	{name: "mpi", rounds: 9, measure: packageMPI},
	{name: "mpirest", rounds: 5, measure: bindingRest.measure},
	{name: "waiting", rounds: 5, measure: waiting},
	{name: "channel", rounds: 9, measure: channelOnOneHost.measure},
	{name: "hosts", rounds: 9, measure: channelOnTwoHosts.measure},
	{name: "plots", rounds: 3, measure: plots},
	{name: "idle", rounds: 3, measure: idle},
	{name: "reading", rounds: 3, measure: reading},
	{name: "checkpoint", rounds: 3, measure: checkpoint},
}

// choose returns the sections that -only asks for.
func choose(only string) ([]section, error) {
	switch only {
	case "":
		return slices.DeleteFunc(slices.Clone(sections), func(s section) bool { return s.slow }), nil
	case "all":
		return sections, nil
	}
	var names []string
	for _, s := range sections {
		names = append(names, s.name)
	}
	var chosen []section
	for name := range strings.SplitSeq(only, ",") {
		i := slices.Index(names, name)
		if i < 0 {
			return nil, fmt.Errorf("there is no section %q, only %s", name, strings.Join(names, ", "))
		}
		chosen = append(chosen, sections[i])
	}
	return chosen, nil
}

// A needs error names something that the machine lacks. It fails no run: the
// page says that the section was not measured.
type needs string

func (n needs) Error() string { return "needs " + string(n) }

// A session is one run of one section.
type session struct {
	report
	rounds  int
	quick   bool
	scratch string
}

// run measures the section, in a scratch folder of its own.
func (s section) run(ctx context.Context, o options) (*report, error) {
	scratch, err := os.MkdirTemp("", "millrace-bench")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(scratch)
	run := &session{report: report{slots: map[string]string{}, plots: map[string][]byte{}}, rounds: cmp.Or(o.rounds, s.rounds), quick: o.quick, scratch: scratch}
	if o.quick {
		run.rounds = cmp.Or(o.rounds, 1)
	}
	before, err := busyShare()
	if err != nil {
		return nil, err
	}
	err = s.measure(ctx, run)
	if lack, ok := errors.AsType[needs](err); ok {
		return unmeasured("it " + lack.Error()), nil
	} else if err != nil {
		return nil, err
	}
	after, err := busyShare()
	if err != nil {
		return nil, err
	}
	run.note("Measured on %s by `make bench ONLY=%s ROUNDS=%d`.", time.Now().UTC().Format(time.DateOnly), s.name, run.rounds)
	if busy := (before + after) / 2; busy > 0.25 {
		run.noisy = true
		run.note("**These figures are noisy:** other programs were using %.0f%% of the cores.", 100*busy)
	}
	return &run.report, nil
}

// scaled returns a count of rows or iterations, cut down in a quick run.
func (s *session) scaled(n int) int {
	if s.quick {
		return max(n/20, 1)
	}
	return n
}

func (s *session) scratchFile(name string) string { return filepath.Join(s.scratch, name) }

// dataFile returns the path of a file in the folder that MILLRACE_DATA names.
func dataFile(name string) string { return filepath.Join(os.Getenv("MILLRACE_DATA"), name) }

// needData returns a [needs] unless all of these data files exist.
func needData(names ...string) error {
	for _, name := range names {
		if !exists(dataFile(name)) {
			return needs("`" + name + "` in `MILLRACE_DATA`")
		}
	}
	return nil
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
