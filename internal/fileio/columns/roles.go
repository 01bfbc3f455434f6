// Package columns decides what each column of a table is, whatever the table's format: a
// feature, the labels, a column to keep for the results, or one to ignore.
//
// Features are matched by name if both they and the columns have names. Otherwise they are
// the columns that remain, in order, once the labels, any index and those that options name are left out.
package columns

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/millrace-hpc/millrace/internal/fileio/matrix"
	"github.com/millrace-hpc/millrace/internal/quote"
)

// None says that no column should be doubted. It stands in place of the columns to skip, or beside them.
const None = "none"

// The names that show a column to be no feature.
var (
	unnamed    = regexp.MustCompile(`^(#|Unnamed: \d+(\.\d+)?)?$`)
	indexName  = regexp.MustCompile(`^(?i:id|idx|index)$`)
	idSuffix   = regexp.MustCompile(`([_. ](?i:id)|\p{Ll}I[dD])$`)
	targetName = regexp.MustCompile(`^(?i:labels?|class(es)?|targets?|y)$`)
)

// IsLabelName reports whether a column of this name holds labels, with no option to say so.
func IsLabelName(name string) bool { return strings.EqualFold(name, "label") }

// IsIndexName reports whether a name is like "id".
func IsIndexName(name string) bool { return indexName.MatchString(name) }

// IsTargetName reports whether a name is like "target".
func IsTargetName(name string) bool { return targetName.MatchString(name) }

// Roles say what each column of a table is. Columns count from 0.
type Roles struct {
	// The reader sets these.
	Hints matrix.Hints
	Count int
	Names []string // one a column, or nil with no header
	// Trimmed says that the format loses the space around a name or a cell.
	Trimmed bool

	// Assign sets the rest.
	Spare []int // the columns that are no features, in order
	Label int   // the one of those that holds labels, or -1
	Kept  []int // in the order of Hints.Keep
	// Matched says that options or names, and not positions, have found the features.
	Matched bool
	// Neurons has the neuron of each column that is a feature, or is nil if those are in the network's order.
	Neurons []int32

	stated     []int // the columns that options name to be skipped, or as labels
	categories []map[string]int
}

// Evidence is what a reader knows of its columns, besides their names.
type Evidence struct {
	// Index lists the columns that the file itself says are an index.
	Index []int
	// IsEmpty reports whether a column has neither a name nor values.
	IsEmpty func(j int) bool
	// MayBeIndex reports whether a column's values are unlike a feature's.
	MayBeIndex func(j int) bool
}

// Width returns the number of features.
func (r *Roles) Width() int { return r.Count - len(r.Spare) }

// IsSpare reports whether a column is no feature.
func (r *Roles) IsSpare(j int) bool {
	_, found := slices.BinarySearch(r.Spare, j)
	return found
}

// Neuron returns the neuron to which a column goes, if it is not spare.
func (r *Roles) Neuron(j int) int {
	before, _ := slices.BinarySearch(r.Spare, j)
	if r.Neurons != nil {
		return int(r.Neurons[j-before])
	}
	return j - before
}

// IsStated reports whether an option has settled what a spare column is.
func (r *Roles) IsStated(j int) bool {
	return slices.Contains(r.stated, j) || j != r.Label && r.IsNamed(None)
}

func (r *Roles) leaveOut(j int) {
	if at, found := slices.BinarySearch(r.Spare, j); !found {
		r.Spare = slices.Insert(r.Spare, at, j)
	}
}

// IsNamed reports whether an option sets aside a column that is called so.
func (r *Roles) IsNamed(name string) bool {
	return name != "" && name == r.Hints.LabelColumn || slices.Contains(r.Hints.SkipColumns, name) || slices.Contains(r.Hints.Keep, name)
}

// find returns the column that an option gives by its name, or else by its number from 1.
func (r *Roles) find(option, column string) (int, error) {
	if j := slices.Index(r.Names, column); j >= 0 {
		return j, nil
	}
	number, err := strconv.Atoi(column)
	switch {
	case err == nil && number >= 1 && number <= r.Count:
		return number - 1, nil
	case err == nil:
		return 0, fmt.Errorf("%s %d is outside 1..%d", option, number, r.Count)
	case r.Names == nil:
		return 0, fmt.Errorf("%s names %s, but the table has no header; give the column's number, from 1", option, quote.Text(column))
	}
	return 0, fmt.Errorf("%s names %s, which is not in the header %s", option, quote.Text(column), quote.Text(strings.Join(r.Names, ",")))
}

// Call returns what an option should give for a column.
func (r *Roles) Call(j int) string {
	if r.Names != nil && r.Names[j] != "" {
		return quote.Text(r.Names[j])
	}
	if number := strconv.Itoa(j + 1); !slices.Contains(r.Names, number) {
		return strconv.Quote(number)
	}
	return strconv.Quote(None) // only an index has no name, and that is left out anyway
}

// Fault says in which column an error is.
func (r *Roles) Fault(j int, err error) error {
	if r.Names != nil {
		return fmt.Errorf("column %d, %s: %w", j+1, quote.Text(r.Names[j]), err)
	}
	return fmt.Errorf("column %d: %w", j+1, err)
}

// Assign gives each column its role.
func (r *Roles) Assign(e Evidence) error {
	if err := r.followOptions(); err != nil {
		return err
	}
	r.Matched = len(r.Hints.Columns) > 0 || r.Hints.Features.Named() && r.Names != nil
	if r.Matched {
		return r.matchByName()
	}
	for _, j := range r.Kept {
		r.leaveOut(j)
	}
	r.matchByPosition(e)
	return nil
}

func (r *Roles) followOptions() (err error) {
	r.Label = -1
	for _, column := range r.Hints.SkipColumns {
		if j, err := r.find("Options.SkipColumns", column); err == nil {
			r.leaveOut(j)
		} else if column != None {
			return err
		}
	}
	if r.Hints.LabelColumn != "" {
		if r.Label, err = r.find("Options.LabelColumn", r.Hints.LabelColumn); err != nil {
			return err
		}
		r.leaveOut(r.Label)
	}
	for _, column := range r.Hints.Keep {
		j, err := r.find("Options.Keep", column)
		switch {
		case err != nil:
			return err
		case slices.Contains(r.Kept, j):
			return fmt.Errorf("Options.Keep names column %s twice", r.Call(j))
		case j+1 < len(r.Names) && r.Names[j] == column && slices.Contains(r.Names[j+1:], column):
			return matrix.Ambiguousf("two columns are named %s; list the number of one, from 1, in Options.Keep", quote.Text(column))
		}
		r.Kept = append(r.Kept, j)
	}
	r.stated = slices.Clone(r.Spare)
	if j := slices.IndexFunc(r.Names, IsLabelName); r.Label < 0 && r.Hints.Labelled && j >= 0 && !r.IsSpare(j) {
		r.Label = j // unless it proves to be a feature
	}
	return nil
}

// Describe returns the names of the features and of the kept columns.
func (r *Roles) Describe() matrix.Heading {
	h := matrix.Heading{Rearranged: r.Neurons != nil && r.Names != nil}
	for _, j := range r.Kept {
		name := fmt.Sprint("column", j+1)
		if r.Names != nil && r.Names[j] != "" {
			name = r.Names[j]
		}
		h.Kept = append(h.Kept, name)
	}
	if r.Names != nil {
		h.Features = make([]string, r.Width())
	}
	for j, name := range r.Names {
		if !r.IsSpare(j) {
			h.Features[r.Neuron(j)] = r.key(name)
		}
	}
	return h
}

// key returns a name or a category as the table would have it.
func (r *Roles) key(text string) string {
	if r.Trimmed {
		return strings.TrimSpace(text)
	}
	return text
}
