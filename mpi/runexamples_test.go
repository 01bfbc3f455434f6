package mpi_test

import (
	"os"
	"testing"

	"github.com/millrace-hpc/millrace/internal/testing/launch"
)

// examples holds each Example, and a line that it prints on three ranks.
var examples = map[string]struct {
	run  func()
	line string
}{
	"Allreduce":     {Example, "rank 1: the ranks add up to 3"},
	"Init":          {ExampleInit, "rank 2 of 3"},
	"Irecv":         {ExampleIrecv, "rank 0 got 20 from rank 2"},
	"SendView":      {ExampleSendView, "the column is [2 5 8]"},
	"BcastValue":    {ExampleBcastValue, "rank 2 has {grid [64 32]}"},
	"AllreduceFunc": {ExampleAllreduceFunc, "rank 1 has 0/1/2"},
	"Indexed":       {ExampleIndexed, "rank 0 has [0 1 2 3 23 20]"},
	"Repeat":        {ExampleRepeat, "the file holds [0 0 1 1 2 2 10 10 11 11 12 12]"},
	"Arrays":        {ExampleAllreduce_arrays, "rank 2 has the forces [[3 3 0] [0 0 -3]]"},
	"Split":         {ExampleComm_Split, "rank 2 is rank 1 of 2 in its half"},
}

func TestExamples(t *testing.T) {
	launch.Each(t, func(t *testing.T, l launch.Launcher) {
		var jobs []job
		for name, example := range examples {
			command := []string{must(os.Executable())(t), "example", name}
			jobs = append(jobs, job{name: name, command: command, ranks: 3, once: []string{example.line}})
		}
		runJobs(t, l, jobs...)
	})
}
