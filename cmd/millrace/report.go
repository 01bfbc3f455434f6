package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/millrace-hpc/millrace/cmd/millrace/internal/job"
)

func printReport(out io.Writer, r *job.Report, asJSON bool) error {
	if asJSON {
		return json.NewEncoder(out).Encode(r)
	}
	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintf(w, "network\t%d layers, %d edges", r.Layers, r.Edges)
	if r.Bias != nil {
		fmt.Fprintf(w, ", bias %.7g", *r.Bias)
	}
	if r.Cap != nil {
		fmt.Fprintf(w, ", cap %.7g", *r.Cap)
	}
	fmt.Fprintf(w, "\ninputs\t%d rows of %d neurons, in batches of %d, as float%d\n", r.Inputs, r.Neurons, r.Batch, r.Precision)
	if r.Resumed {
		fmt.Fprintf(w, "resumed\t%d rows came from the checkpoint\n", r.ResumedRows)
	}
	printAnswers(w, r)
	fmt.Fprintf(w, "seconds\t%.3f to load, %.3f to prepare, %.3f to infer\n", r.LoadSeconds, r.PrepareSeconds, r.InferSeconds)
	switch {
	case r.EdgesPerSecond == nil:
	case r.Fold:
		fmt.Fprintf(w, "rate\t%.3g edges a second, folded: identical neurons and rows were computed once\n", *r.EdgesPerSecond)
	default:
		fmt.Fprintf(w, "rate\t%.3g edges a second\n", *r.EdgesPerSecond)
	}

	fmt.Fprintln(w, "\nrank\tcopy\tlayers\tlive rows in\tbusy\tkernels\tdevice\thost")
	share := func(s job.Stage) float64 { return min(100*s.BusySeconds/r.InferSeconds, 100) }
	for _, s := range r.Stages {
		fmt.Fprintf(w, "%d\t%d\t%d-%d\t%d\t%.0f%%\t%s\t%s\t%s\n",
			s.Rank, s.Copy, s.FirstLayer, s.LastLayer, s.LiveRows, share(s), strings.Join(s.Kernels, ", "), s.Device, s.Host)
	}
	if len(r.Stages) > 1 && r.Inputs > r.ResumedRows {
		s := slices.MaxFunc(r.Stages, func(a, b job.Stage) int { return cmp.Compare(a.BusySeconds, b.BusySeconds) })
		fmt.Fprintf(w, "\nThe bottleneck is rank %d (layers %d-%d), busy %.0f%% of the time.\n", s.Rank, s.FirstLayer, s.LastLayer, share(s))
	}
	return w.Flush()
}

func printAnswers(w io.Writer, r *job.Report) {
	switch {
	case !r.Classifier:
		fmt.Fprintf(w, "categories\t%d%s\n", r.Categories, verdict(r))
	case r.Outputs > 1:
		fmt.Fprintf(w, "classes\t%d\n", r.Outputs)
	default:
		fmt.Fprintln(w, "outputs\tone for each input")
	}
	if r.Accuracy != nil {
		fmt.Fprintf(w, "accuracy\t%.4g%%: %d of %d inputs got their true class\n", 100**r.Accuracy, r.Right, r.Inputs)
	}
	switch {
	case r.Expect == nil:
	case r.Mismatch == "":
		fmt.Fprintf(w, "expected\tthe outputs match, with a worst error of %.2g\n", *r.WorstError)
	default:
		fmt.Fprintln(w, "expected\tthe outputs differ")
	}
}

func verdict(r *job.Report) string {
	switch {
	case r.Truth == nil:
		return ""
	case r.Difference == "":
		return ", which match the truth"
	}
	return ", which differ from the truth"
}
