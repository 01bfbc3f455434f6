package columns

import (
	"errors"
	"fmt"
	"math"

	"github.com/millrace-hpc/millrace/internal/quote"
)

func (r *Roles) indexCategories() {
	if !r.Hints.Features.HasCategories() {
		return
	}
	r.categories = make([]map[string]int, len(r.Hints.Features))
	for neuron, feature := range r.Hints.Features {
		if len(feature.Categories) > 0 {
			r.categories[neuron] = r.places(feature.Categories)
		}
	}
}

// IsCategorical reports whether a neuron takes the index of a category. It is quick.
func (r *Roles) IsCategorical(neuron int) bool {
	return neuron < len(r.categories) && r.categories[neuron] != nil
}

// Category returns the value that a cell gives a categorical neuron. If mayBeMissing
// is set, a cell that names no category stands for a missing value.
func (r *Roles) Category(neuron int, cell string, mayBeMissing bool) (float64, error) {
	feature := &r.Hints.Features[neuron]
	switch index, known := r.categories[neuron][cell]; {
	case known && index == twice:
		return 0, fmt.Errorf("%s could be either of two of the network's categories; if they differ in the space around them, save the table as Parquet", quote.Text(cell))
	case known:
		return float64(index), nil
	case mayBeMissing:
		return r.Missing(neuron)
	case feature.Unknown != nil:
		return float64(*feature.Unknown), nil
	}
	return 0, fmt.Errorf("%s is none of the network's categories, which are %s", quote.Text(cell), some(feature.Categories))
}

// Missing returns what a neuron is given for a missing value.
func (r *Roles) Missing(neuron int) (float64, error) {
	if !r.Hints.Features.Imputes(neuron) {
		return 0, errors.New("the value is missing, and the network does not impute it; fill in missing values as you did in training")
	}
	return math.NaN(), nil
}
