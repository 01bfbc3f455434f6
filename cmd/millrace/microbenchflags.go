package main

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/spf13/pflag"

	"github.com/millrace-hpc/millrace/bench"
)

func (m *microbenchmark) register(flags *pflag.FlagSet) {
	flags.SortFlags = false
	flags.VarP(&pairFlag{&m.MinBytes, &m.MaxBytes, "[MIN:]MAX", func(n int) int { return min(1, n) }},
		"message-size", "m", "the sizes in bytes, which double")
	flags.VarP((*countFlag)(&m.Iterations), "iterations", "i", "timed iterations at each size")
	flags.VarP((*countFlag)(&m.Warmup), "warmup", "x", "untimed iterations before them")
	flags.StringVarP(&m.Type, "type", "T", "", "the element `TYPE`: mpi_char, mpi_int, mpi_float, mpi_double or all (default by benchmark)")
	flags.IntVarP(&m.Window, "window-size", "W", m.Window, "messages in flight, for the bandwidths")
	traits := bench.TraitsOf(m.Name)
	if traits.Nonblocking { // OSU's -t has two meanings
		flags.IntVarP(&m.TestCalls, "num-test-calls", "t", 0, "tests of the request while computing")
	} else {
		flags.VarP(&pairFlag{&m.Senders, &m.Receivers, "[SENDERS:]N", func(n int) int { return n }},
			"num-threads", "t", "goroutines on each rank, for latency_mt")
	}
	switch {
	case m.Name == "mbw_mr":
		flags.IntVarP(&m.Pairs, "num-pairs", "p", 0, "the most pairs of ranks that take part (default all)")
	case traits.OneSided:
		flags.StringVarP(&m.Sync, "sync-option", "s", "flush", "how calls are completed: flush, lock, lock_all or fence")
	}
	flags.BoolVarP(&m.Full, "full", "f", false, "add the minimum, the maximum and the iterations")
	flags.BoolVarP(&m.Validate, "validation", "c", false, "check all data in every iteration")
	flags.BoolFuncP("tail-lat", "z", "add P50, P90 and P99, or those of a list, as in -z25,75", m.setPercentiles)
	flags.StringVar(&m.api, "api", "mpi", "the layer to measure: mpi or channel")
	flags.BoolVar(&m.Shared, "shared", false, "use the channel's node-shared buffers")
	flags.IntVar(&m.ranks, "ranks", 2, "ranks in this process, for --api channel with no launcher")
	flags.BoolVar(&m.json, "json", false, "print one JSON object instead of the table")
	flags.StringVar(&m.plot, "plot", "", "also draw the results in this .svg or .png `FILE`")
}

// setPercentiles takes a list, or the values of a flag that is on or off.
func (m *microbenchmark) setPercentiles(text string) error {
	if _, err := strconv.Atoi(text); err != nil {
		if on, err := strconv.ParseBool(text); err == nil {
			m.Percentiles, m.Tail = on, nil
			return nil
		}
	}
	m.Tail = nil
	for part := range strings.SplitSeq(text, ",") {
		p, err := strconv.Atoi(part)
		if err != nil {
			return errors.New("expected whole numbers with commas between, as in -z50,95")
		}
		m.Tail = append(m.Tail, p)
	}
	return nil
}

// attachedPercentiles matches OSU's -z50,95, also after other short flags that take no value.
var attachedPercentiles = regexp.MustCompile(`^(-[cf]*z)(\d)`)

// parseMicrobenchFlags reads a command line. pflag needs an equals sign before a value that may be left out, and OSU has none.
func parseMicrobenchFlags(flags *pflag.FlagSet, args []string) error {
	spelled := make([]string, len(args))
	for i, arg := range args {
		spelled[i] = attachedPercentiles.ReplaceAllString(arg, "$1=$2")
	}
	return flags.Parse(spelled)
}

// A countFlag is a whole number whose default depends on the size.
type countFlag int

func (c *countFlag) Type() string { return "N" }

func (c *countFlag) String() string {
	if *c == bench.Auto {
		return "by size, as in OSU"
	}
	return strconv.Itoa(int(*c))
}

func (c *countFlag) Set(text string) error {
	n, err := parseCount(text)
	*c = countFlag(n)
	return err
}

func parseCount(text string) (int, error) {
	n, err := strconv.Atoi(text)
	if err != nil || n < 0 {
		return 0, errors.New("expected a whole number, zero or more")
	}
	return n, nil
}

// A pairFlag is "FIRST:SECOND", or the second alone. A side left empty keeps its value.
type pairFlag struct {
	first, second *int
	syntax        string
	firstOf       func(second int) int // where only the second is given
}

func (p *pairFlag) Type() string   { return p.syntax }
func (p *pairFlag) String() string { return fmt.Sprintf("%d:%d", *p.first, *p.second) }

func (p *pairFlag) Set(text string) (err error) {
	first, second, both := strings.Cut(text, ":")
	if !both {
		*p.second, err = parseCount(text)
		*p.first = p.firstOf(*p.second)
		return err
	}
	if first != "" {
		*p.first, err = parseCount(first)
	}
	if second != "" && err == nil {
		*p.second, err = parseCount(second)
	}
	return err
}
