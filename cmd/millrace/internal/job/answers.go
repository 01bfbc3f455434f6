package job

import (
	"context"
	"fmt"
	"slices"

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

// A judge compares the outputs, as they come, with one kind of answer.
type judge[T sparse.Float] interface {
	See(*sparse.Output[T]) error
	Report(*Report)
}

// newJudges reads the answers for some inputs, and a network that gives width outputs.
func newJudges[T sparse.Float](ctx context.Context, spec Spec[T], inputs sparse.Inputs[T], width int) (judges []judge[T], err error) {
	if !spec.Results.Judged {
		return nil, nil
	}
	a := spec.Answers
	rows, _ := inputs.Dims()
	labels, count := slices.Values([]string(nil)), 0
	source := "the inputs' labels"
	if a.Labels != "" {
		list, err := files.ReadLabels(a.Labels)
		if err != nil {
			return nil, err
		}
		labels, count = slices.Values(list), len(list)
		if source = quote.Name(a.Labels); count != rows {
			return nil, fmt.Errorf("%s: there are %d labels for %d inputs", source, count, rows)
		}
	} else if labelled, ok := inputs.(*files.Inputs[T]); ok {
		labels = labelled.AllLabels()
		for range labels {
			count++
		}
	}
	if count > 0 {
		switch scorer, err := newScorer[T](ctx, spec.Network, labels, count, a.Classes, width); {
		case err == nil:
			judges = append(judges, scorer)
		case a.Required:
			return nil, fmt.Errorf("%s: %w", source, err)
		case spec.Options.Warn != nil:
			spec.Options.Warn(fmt.Sprintf("%s give no accuracy: %v", source, err))
		}
	}
	if a.Expect != "" {
		want, err := files.OpenOutput(a.Expect, rows, width)
		if err != nil {
			return nil, err
		}
		judges = append(judges, newComparer[T](want, rows, width, a.Tolerance))
	}
	return judges, nil
}

func closeJudges[T sparse.Float](judges []judge[T]) {
	for _, j := range judges {
		_ = closeFiles(j) // each part of a file was checked as it was read
	}
}
