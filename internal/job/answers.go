package job

import (
	"fmt"
	"slices"

	"github.com/millrace-hpc/millrace/internal/fileio/dataset"
	"github.com/millrace-hpc/millrace/internal/quote"
	"github.com/millrace-hpc/millrace/sparse"
	"github.com/millrace-hpc/millrace/sparse/files"
)

// Answers say what a job's outputs should be. Any field may be left empty.
type Answers struct {
	// Labels is a file of true classes, in place of any that come with the inputs.
	Labels string
	// Required makes labels that are no classes of the network an error, and not a warning.
	Required bool
	// Classes names the network's classes, if they are not their numbers.
	Classes []string

	// Expect is a file of the right outputs, which may be off by Tolerance.
	Expect    string
	Tolerance float64
}

// judges compare the outputs, as they come, with the answers. Either may be nil.
type judges[T sparse.Float] struct {
	scorer   *scorer[T]
	comparer *comparer[T]
}

// newJudges reads the answers for some inputs, and a network that gives width outputs.
func newJudges[T sparse.Float](spec Spec[T], inputs sparse.Inputs[T], width int) (j judges[T], err error) {
	if !spec.Results.Judged {
		return j, nil
	}
	a := spec.Answers
	rows, _ := inputs.Dims()
	labels, count := slices.Values([]string(nil)), 0
	source := "the inputs' labels"
	if a.Labels != "" {
		list, err := files.ReadLabels(a.Labels)
		if err != nil {
			return j, err
		}
		labels, count = slices.Values(list), len(list)
		if source = quote.Name(a.Labels); count != rows {
			return j, fmt.Errorf("%s: there are %d labels for %d inputs", source, count, rows)
		}
	} else if labelled, ok := inputs.(*dataset.Inputs[T]); ok {
		labels = labelled.Labels()
		for range labels {
			count++
		}
	}
	if count > 0 {
		switch j.scorer, err = newScorer[T](labels, count, a.Classes, width); {
		case err == nil:
		case a.Required:
			return j, fmt.Errorf("%s: %w", source, err)
		case spec.Options.Warn != nil:
			spec.Options.Warn(fmt.Sprintf("%s give no accuracy: %v", source, err))
		}
	}
	if a.Expect != "" {
		want, err := dataset.OpenOutput(a.Expect, rows, width)
		if err != nil {
			return j, err
		}
		j.comparer = newComparer[T](want, rows, width, a.Tolerance)
	}
	return j, nil
}

func (j judges[T]) report(r *Report) {
	if j.scorer != nil {
		j.scorer.report(r)
	}
	if j.comparer != nil {
		j.comparer.report(r)
	}
}

func (j judges[T]) close() {
	if j.comparer != nil {
		_ = j.comparer.Close() // each part of a file was checked as it was read
	}
}
