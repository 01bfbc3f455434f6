package columns

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/millrace-hpc/millrace/internal/fileio/matrix"
	"github.com/millrace-hpc/millrace/internal/quote"
)

// twice stands for the place of a name or a category that has two.
const twice = -1

// places returns where each of some texts is.
func (r *Roles) places(texts []string) map[string]int {
	at := make(map[string]int, len(texts))
	for j, text := range texts {
		if _, seen := at[r.key(text)]; seen {
			j = twice
		}
		at[r.key(text)] = j
	}
	return at
}

// Identifier returns a column's name as skl2onnx writes it into a model: "sepal length (cm)" becomes sepal_length__cm_.
func Identifier(name string) string {
	if name != "" && '0' <= name[0] && name[0] <= '9' {
		name = "_" + name
	}
	return strings.Map(func(c rune) rune {
		if c == '+' || unicode.IsLetter(c) || unicode.IsNumber(c) {
			return c
		}
		return '_'
	}, name)
}

// identifiers returns the column that has each [Identifier].
func (r *Roles) identifiers() map[string]int {
	names := make([]string, len(r.Names))
	for j, name := range r.Names {
		names[j] = Identifier(name)
	}
	return r.places(names)
}

// matchByName makes every column spare but those that the features name.
func (r *Roles) matchByName() error {
	found, err := r.findFeatures()
	if err != nil {
		return err
	}
	neuronOf := make(map[int]int32, len(found))
	for neuron, j := range found {
		if _, taken := neuronOf[j]; taken {
			return fmt.Errorf("column %s is named for two features", r.Call(j))
		}
		if r.IsSpare(j) {
			return fmt.Errorf("column %s is a feature, so neither Options.SkipColumns nor Options.LabelColumn may name it", r.Call(j))
		}
		neuronOf[j] = int32(neuron)
	}
	if _, isFeature := neuronOf[r.Label]; isFeature {
		r.Label = -1
	}
	r.Spare = nil
	for j := range r.Count {
		if neuron, isFeature := neuronOf[j]; isFeature {
			r.Neurons = append(r.Neurons, neuron)
		} else {
			r.Spare = append(r.Spare, j)
		}
	}
	if slices.IsSorted(found) {
		r.Neurons = nil
	}
	r.indexCategories()
	return nil
}

// findFeatures returns the column of each feature. Only a table with no header has its columns named by their numbers.
func (r *Roles) findFeatures() (found []int, err error) {
	at := r.places(r.Names)
	var identifiers map[string]int
	var missing []string
	for _, feature := range r.Hints.Features {
		j, known := at[r.key(feature.Name)]
		if !known && len(r.Hints.Columns) == 0 {
			if identifiers == nil {
				identifiers = r.identifiers()
			}
			j, known = identifiers[feature.Name]
		}
		switch {
		case r.Names == nil:
			if j, err = r.find("Options.Columns", feature.Name); err != nil {
				return nil, err
			}
		case !known:
			missing = append(missing, feature.Name)
		case j == twice:
			return nil, fmt.Errorf("two columns are named %s, which is a feature; rename one", quote.Text(feature.Name))
		}
		found = append(found, j)
	}
	if missing != nil {
		return nil, r.lacks(missing)
	}
	return found, nil
}

func (r *Roles) lacks(missing []string) error {
	problem := "the table has no column " + some(missing)
	if len(r.Hints.Columns) > 0 {
		problem += ", which Options.Columns names"
	} else {
		problem += ", which the network takes"
	}
	if j := slices.IndexFunc(r.Names, func(name string) bool { return strings.EqualFold(strings.TrimSpace(name), missing[0]) }); j >= 0 {
		problem += fmt.Sprintf(", though it has %.60q", r.Names[j])
	} else {
		problem += "; its columns are " + some(r.Names)
	}
	if len(r.Hints.Columns) > 0 {
		return errors.New(problem)
	}
	return matrix.Ambiguousf("%s; add what is missing, or if the features have other names here, list all %d in Options.Columns, in the network's order: %s",
		problem, len(r.Hints.Features), some(r.featureNames()))
}

func (r *Roles) featureNames() (names []string) {
	for _, feature := range r.Hints.Features {
		names = append(names, feature.Name)
	}
	return names
}

// some lists the first few of some texts.
func some(texts []string) string {
	const most = 12
	var quoted []string
	for _, text := range texts[:min(len(texts), most)] {
		quoted = append(quoted, quote.Text(text))
	}
	if len(texts) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(quoted, ", "), len(texts)-most)
	}
	return strings.Join(quoted, ", ")
}
