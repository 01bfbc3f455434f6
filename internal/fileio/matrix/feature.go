package matrix

import (
	"errors"
	"fmt"
	"slices"
)

// A Feature describes one of the values that a network takes. Its zero value
// is a finite number that is found by its position.
type Feature struct {
	// Name is the column that holds it. Either all of a network's features have one, or none has.
	Name string `json:"name,omitempty"`
	// Categories, if there are any, are the texts that a cell may hold. Each reaches the network as its index.
	Categories []string `json:"categories,omitempty"`
	// Unknown is what any other text becomes. If it is nil, such text is refused.
	Unknown *int `json:"unknown,omitempty"`
	// Imputed says that the network fills in a missing value, which reaches it as NaN.
	Imputed bool `json:"imputed,omitempty"`
}

// Features has one for each value that a network takes, in order, or is empty if nothing is known of them.
type Features []Feature

// Named reports whether the features are found by name.
func (f Features) Named() bool { return len(f) > 0 && f[0].Name != "" }

// Imputes reports whether a neuron may be given NaN.
func (f Features) Imputes(neuron int) bool { return neuron < len(f) && f[neuron].Imputed }

// IsCategorical reports whether a neuron takes the index of a category.
func (f Features) IsCategorical(neuron int) bool {
	return neuron < len(f) && len(f[neuron].Categories) > 0
}

// HasCategories reports whether any feature is categorical.
func (f Features) HasCategories() bool {
	return slices.ContainsFunc(f, func(f Feature) bool { return len(f.Categories) > 0 })
}

// Validate refuses names that no table could match.
func (f Features) Validate() error {
	seen := map[string]bool{}
	for _, feature := range f {
		switch {
		case (feature.Name != "") != f.Named():
			return errors.New("some features have a name, and some have none")
		case feature.Name != "" && seen[feature.Name]:
			return fmt.Errorf("two features are named %.60q", feature.Name)
		}
		seen[feature.Name] = true
	}
	return nil
}
