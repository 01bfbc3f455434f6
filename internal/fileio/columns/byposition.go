package columns

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/millrace-hpc/millrace/internal/fileio/matrix"
	"github.com/millrace-hpc/millrace/internal/quote"
)

// matchByPosition leaves out the labels and any index.
func (r *Roles) matchByPosition(e Evidence) {
	if r.Label >= 0 {
		r.leaveOut(r.Label)
	}
	for _, j := range e.Index {
		r.leaveOut(j)
	}
	r.findIndex(e)
	r.indexCategories()
}

// findIndex leaves out the leading columns that are empty or have no name. It leaves out
// the next too if that can be no feature, or is named as an index in a table that is too wide.
func (r *Roles) findIndex(e Evidence) {
	const mostLeading = 1024
	j := 0
	for ; r.Width() > 1 && j < mostLeading; j++ {
		nameless := r.Names != nil && unnamed.MatchString(r.Names[j]) || e.IsEmpty(j) && !r.Hints.Features.Imputes(0)
		if !nameless && !r.IsSpare(j) {
			break
		}
		r.leaveOut(j)
	}
	if r.Width() < 2 {
		return
	}
	want := r.Hints.Width
	anyWidth := want == 0 && len(r.Hints.SkipColumns) == 0
	switch {
	case r.Names != nil && IsIndexName(r.Names[j]) && (anyWidth || want > 0 && r.Width() > want),
		want > 0 && r.Width() == want+1 && !r.Hints.Features.IsCategorical(0) && e.MayBeIndex(j):
		r.leaveOut(j)
	}
}

// Doubt refuses a table that has the right width only with an id or a target among its
// features, since it then most likely lacks a feature.
func (r *Roles) Doubt() error {
	want := r.Hints.Width
	if r.Matched || !r.Hints.Labelled || len(r.Hints.SkipColumns) > 0 || want > 0 && r.Width() != want {
		return nil
	}
	first, isPoint := true, slices.ContainsFunc(r.Names, func(name string) bool { return strings.EqualFold(name, "x") })
	for j, name := range r.Names {
		if r.IsSpare(j) {
			continue
		}
		isID := IsIndexName(name) || first && idSuffix.MatchString(name) || name != "" && unnamed.MatchString(name)
		isTarget := r.Label < 0 && IsTargetName(name) && (!isPoint || !strings.EqualFold(name, "y"))
		if first = false; !isID && !isTarget {
			continue
		}
		if want > 0 {
			return matrix.Ambiguousf("column %s looks like no feature, and without it the table has only %d of the %d that are needed; add the one that is missing, "+
				"or if it is a feature, set Options.SkipColumns to %q", quote.Text(name), want-1, want, None)
		}
		confirm := None
		if index := slices.IndexFunc(r.Names, IsIndexName); r.IsSpare(index) {
			confirm = r.Names[index]
		}
		return matrix.Ambiguousf("column %s looks like no feature; if it is none, list it and any id in Options.SkipColumns, and if it is one, set Options.SkipColumns to %q",
			quote.Text(name), confirm)
	}
	return nil
}

// CheckWidth refuses a table that has more features than a bound, or not as many as the network takes.
func (r *Roles) CheckWidth(bound matrix.Bound) error {
	width, want := r.Width(), r.Hints.Width
	problem := fmt.Sprintf("the table has %d columns of values, but %s; ", width, bound.Reason)
	const byName = "; or name the features in Options.Columns"
	switch tooWide, inputs := width > bound.Size, r.Hints.Labelled; {
	case !tooWide && width > 0 && (!inputs || want == 0 || width == want):
		return nil
	case !tooWide && len(r.Kept) > 0:
		problem += "a column in Options.Keep is no feature unless Options.Columns names it, so list the features there"
	case width == 0:
		problem = "the table has no columns of values"
	case tooWide && inputs && r.Label < 0:
		problem += "name any column of true classes in Options.LabelColumn, and any other that is no feature, such as an id or a regressor's target, in Options.SkipColumns" + byName
	case tooWide && inputs:
		problem += "name any column that is no feature, such as an id, in Options.SkipColumns" + byName
	default:
		problem += "a table has one row a line and a column for each feature, and Options.Format names any other layout"
	}
	return errors.New(problem)
}
