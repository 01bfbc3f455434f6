package main

import (
	"encoding/json"
	"fmt"
	"io"
	"text/tabwriter"

	"github.com/millrace-hpc/millrace/internal/job"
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
	for _, line := range r.Explained {
		fmt.Fprintf(w, "files\t%s\n", line)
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

	printStages(w, r)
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
	if r.PrecisionAt1 != nil {
		fmt.Fprintf(w, "precision\t%.4g%% at 1", 100**r.PrecisionAt1)
		if r.PrecisionAt3 != nil {
			fmt.Fprintf(w, ", %.4g%% at 3", 100**r.PrecisionAt3)
		}
		if r.PrecisionAt5 != nil {
			fmt.Fprintf(w, ", %.4g%% at 5", 100**r.PrecisionAt5)
		}
		fmt.Fprintln(w)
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
