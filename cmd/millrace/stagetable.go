package main

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/millrace-hpc/millrace/internal/job"
	"github.com/millrace-hpc/millrace/internal/memory/bytesize"
)

// mostStageLines is how long the table of stages may be.
const mostStageLines = 16

// printStages lists the ranks, or sums them up if they are many, and says what would be faster.
func printStages(w io.Writer, r *job.Report) {
	if len(r.Stages) <= mostStageLines {
		fmt.Fprintln(w, "\nrank\tcopy\tlayers\tlive rows in\tbusy\tkernels\tdevice\tmemory\thost")
		for _, s := range r.Stages {
			fmt.Fprintf(w, "%d\t%d\t%d-%d\t%d\t%.0f%%\t%s\t%s\t%s\t%s\n", s.Rank, s.Copy, s.FirstLayer, s.LastLayer,
				s.LiveRows, busyPercent(r, s), strings.Join(s.Kernels, ", "), s.Device, bytesize.Format(s.MemoryBytes), s.Host)
		}
		printChoices(w, r.Stages)
	} else {
		printStageSummary(w, r)
	}
	printHandovers(w, r.Stages)
	if len(r.Stages) > 1 && r.Inputs > r.ResumedRows {
		s := slices.MaxFunc(r.Stages, byBusy)
		fmt.Fprintf(w, "\nThe bottleneck is rank %d (layers %d-%d), busy %.0f%% of the time.\n", s.Rank, s.FirstLayer, s.LastLayer, busyPercent(r, s))
	}
	if r.FasterStages != nil {
		fmt.Fprintf(w, "By the plan's model, --stages %d would load and infer %.2f times as fast; --stages auto takes it.\n", *r.FasterStages, *r.PredictedSpeedup)
	}
}

// printChoices says which kernels each GPU took, where it had a choice.
func printChoices(w io.Writer, stages []job.Stage) {
	gap := "\n"
	for _, s := range stages {
		for _, c := range s.Choices {
			how := "estimate"
			if c.Timed {
				how = "timing"
			}
			fmt.Fprintf(w, "%sRank %d chose %s for %d of its %d layers, by %s.\n", gap, s.Rank, c.Kernel, c.Layers, s.LastLayer-s.FirstLayer+1, how)
			gap = ""
		}
	}
}

// printHandovers counts the stages whose results never pass through the host, if there are any.
func printHandovers(w io.Writer, stages []job.Stage) {
	linked := 0
	for _, s := range stages {
		if s.Handover == "device" {
			linked++
		}
	}
	if linked > 0 {
		copies := stages[len(stages)-1].Copy + 1
		fmt.Fprintf(w, "\nThe handover is from device to device at %d of %d cuts.\n", linked, len(stages)-copies)
	}
}

// printStageSummary gives a line to a run of stages, in all the copies of the pipeline.
func printStageSummary(w io.Writer, r *job.Report) {
	copies := r.Stages[len(r.Stages)-1].Copy + 1
	stages := len(r.Stages) / copies
	fmt.Fprintln(w, "\nstages\tranks\tlayers\tlive rows in\tbusy\tdevice\tmost memory\thost")
	for line, lines := 0, min(stages, mostStageLines); line < lines; line++ {
		first, end := line*stages/lines, (line+1)*stages/lines
		var ranks []job.Stage
		rows := 0
		for one := range slices.Chunk(r.Stages, stages) {
			ranks, rows = append(ranks, one[first:end]...), rows+one[first].LiveRows
		}
		all, devices, hosts := ranks[0], map[string]bool{}, map[string]bool{}
		for _, s := range ranks {
			all.FirstLayer, all.LastLayer = min(all.FirstLayer, s.FirstLayer), max(all.LastLayer, s.LastLayer)
			all.MemoryBytes, devices[s.Device], hosts[s.Host] = max(all.MemoryBytes, s.MemoryBytes), true, true
		}
		if len(devices) > 1 {
			all.Device = fmt.Sprint(len(devices), " kinds")
		}
		if len(hosts) > 1 {
			all.Host = fmt.Sprint(len(hosts), " hosts")
		}
		numbers := fmt.Sprint(first + 1)
		if end > first+1 {
			numbers += fmt.Sprint("-", end)
		}
		fmt.Fprintf(w, "%s\t%d\t%d-%d\t%d\t%.0f-%.0f%%\t%s\t%s\t%s\n", numbers, len(ranks), all.FirstLayer, all.LastLayer, rows,
			busyPercent(r, slices.MinFunc(ranks, byBusy)), busyPercent(r, slices.MaxFunc(ranks, byBusy)), all.Device, bytesize.Format(all.MemoryBytes), all.Host)
	}
}

func byBusy(a, b job.Stage) int { return cmp.Compare(a.BusySeconds, b.BusySeconds) }

func busyPercent(r *job.Report, s job.Stage) float64 {
	return min(100*s.BusySeconds/r.InferSeconds, 100)
}
