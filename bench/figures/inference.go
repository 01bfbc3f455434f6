package main

import (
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

// An inference is one run of Millrace or of a peer. Each fills in the fields that it has.
type inference struct {
	Seconds    float64 `json:"infer_seconds"`
	Load       float64 `json:"load_seconds"`
	Prepare    float64 `json:"prepare_seconds"`
	Categories int     `json:"categories"`
	Sum        float64 `json:"sum"`
	Peak       float64 `json:"multiply_adds_per_second"`
	PeakAlone  float64 `json:"one_thread_multiply_adds_per_second"`
	Library    string  `json:"library"` // a peer's name and version

	process float64 // seconds from start to exit
	memory  float64 // the most resident bytes
}

// An engine is a contender that runs inference.
type engine = contender[inference]

func seconds(e *engine) float64 { return e.median(func(r inference) float64 { return r.Seconds }) }
func process(e *engine) float64 { return e.median(func(r inference) float64 { return r.process }) }

var onAllThreads = []string{"--device", "cpu", "--threads", fmt.Sprint(threads), "--json"}

// ours runs the command on one rank that has all the threads.
func ours(name string, args ...string) *engine {
	return program(name, slices.Concat([]string{millrace}, args, onAllThreads)...)
}

// hasPeer reports whether a peer was built. If not, the page says so.
func (s *session) hasPeer(title, file string) bool {
	found := exists(built + file)
	if !found {
		s.note("%s is not installed, and was not measured.", title)
	}
	return found
}

func program(name string, argv ...string) *engine {
	return launched(name, func(ctx context.Context) *exec.Cmd { return exec.CommandContext(ctx, argv[0], argv[1:]...) })
}

// launched returns an engine that runs a command, which prints JSON.
func launched(name string, command func(context.Context) *exec.Cmd) *engine {
	return &engine{name: name, run: func(ctx context.Context) (r inference, err error) {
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

// agree returns an error unless every run of the engines found as many categories.
func agree(engines ...*engine) error {
	want := engines[0].results[0].Categories
	for _, e := range engines {
		for _, r := range e.results {
			if r.Categories != want {
				return fmt.Errorf("%s found %d categories, and %s %d", engines[0].name, want, e.name, r.Categories)
			}
		}
	}
	return nil
}

// compare fills a slot with a table of times, beside that of plain.
func (s *session) compare(slot string, plain *engine, others ...*engine) {
	add := s.table(slot, 1, "Program", "Seconds", "Time ÷ Millrace's")
	add(plain.name, figure(seconds(plain)), "")
	for _, e := range others {
		add(title(e), figure(seconds(e)), figure(seconds(e)/seconds(plain)))
	}
}

// title names an engine that has run, with its library's version if it gave one.
func title(e *engine) string {
	if library := strings.TrimSpace(e.results[0].Library); library != "" {
		return library
	}
	return e.name
}
