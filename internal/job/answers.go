package job

import (
	"context"
	"fmt"
	"slices"

	"github.com/millrace-hpc/millrace/internal/fileio/dataset"
	"github.com/millrace-hpc/millrace/internal/quote"
	"github.com/millrace-hpc/millrace/sparse"
	"github.com/millrace-hpc/millrace/sparse/files"
)

// Answers say what a job's outputs should be. Any field may be left empty.
type Answers struct {
	// Truth is a file of the right categories.
	Truth string

	// Labelled says that there may be true classes, so that each row's best class must be found.
	Labelled bool
	// LabelSets says that a row may have several, so that its best few classes must be found.
	LabelSets bool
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

// addJudges reads the answers for some inputs, and a network that gives width outputs.
func (s *sink[T]) addJudges(ctx context.Context, inputs sparse.Inputs[T], width int) (err error) {
	a := s.spec.Answers
	rows, _ := inputs.Dims()
	if a.Labelled {
		if err := s.addScorer(inputs, rows, width); err != nil {
			return err
		}
	}
	if s.Predictions != "" || len(s.judges) > 0 {
		if s.rule, err = newClassRule[T](ctx, s.spec.Network, width); err != nil {
			return err
		}
	}
	if a.Expect == "" {
		return nil
	}
	want, err := dataset.OpenOutput(a.Expect, rows, width)
	if err == nil {
		s.judges = append(s.judges, newComparer[T](want, rows, width, a.Tolerance))
	}
	return err
}

// addScorer adds none if there are no labels.
func (s *sink[T]) addScorer(inputs sparse.Inputs[T], rows, width int) error {
	a := s.spec.Answers
	labels, source := slices.Values([]string(nil)), "the inputs' labels"
	sets := false
	if a.Labels != "" {
		list, err := files.ReadLabels(a.Labels)
		if err != nil {
			return err
		}
		if labels, source = slices.Values(list), quote.Name(a.Labels); len(list) != rows {
			return fmt.Errorf("%s: there are %d labels for %d inputs", source, len(list), rows)
		}
	} else if labelled, ok := inputs.(*dataset.Inputs[T]); ok {
		labels, sets = labelled.Labels(), labelled.HasLabelSets()
	}
	var j judge[T]
	var err error
	if sets {
		j, err = newRanker[T](labels, a.Classes, width, s.spec.Options.Top)
	} else if scorer, failed := newScorer[T](labels, a.Classes, width); failed != nil || len(scorer.classes) > 0 {
		j, err = scorer, failed
	}
	switch {
	case err != nil && a.Required:
		return fmt.Errorf("%s: %w", source, err)
	case err != nil:
		s.spec.warnf("%s give no accuracy: %v", source, err)
	case j != nil:
		s.judges = append(s.judges, j)
	}
	return nil
}
