package matrix

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
)

// Options are the fields of files.Options that describe a file of one matrix.
type Options struct {
	Rows, Neurons                  int
	ZeroBased, OneBased, Transpose bool
	Format                         Format
	InputScale                     float64
	LabelColumn                    string
	Columns, Keep, SkipColumns     []string
	Features                       Features
	Header                         *bool
	SkipEmptyRows, Pad             bool
	Warn                           func(message string)
}

// Base returns the first index of triplets.
func (o *Options) Base() int {
	if o.ZeroBased {
		return 0
	}
	return 1
}

// Hints describes any text, whether of a layer or of inputs.
func (o *Options) Hints() Hints {
	return Hints{Format: o.Format, Base: o.Base(), BaseGiven: o.ZeroBased || o.OneBased, SkipEmptyRows: o.SkipEmptyRows}
}

// InputHints describes inputs for a network that takes width, or for none if that is 0.
func (o *Options) InputHints(width int) Hints {
	h := o.Hints()
	h.SkipColumns, h.Header = o.SkipColumns, o.Header
	if !o.Transpose {
		h.Width, h.Labelled, h.LabelColumn = o.Width(width), true, o.LabelColumn
		h.Columns, h.Keep, h.Features = o.Columns, o.Keep, o.namedFeatures()
	}
	return h
}

// Width returns that of inputs for a network that takes width, or for none if that is 0. It is 0 if nothing says.
func (o *Options) Width(width int) int {
	return cmp.Or(width, o.Neurons, len(o.Features), len(o.Columns))
}

// namedFeatures returns the features, with any names that Columns gives them.
func (o *Options) namedFeatures() Features {
	if len(o.Columns) == 0 {
		return o.Features
	}
	features := make(Features, len(o.Columns))
	copy(features, o.Features)
	for i, name := range o.Columns {
		features[i].Name = name
	}
	return features
}

// CheckFeatures refuses options that don't describe the inputs of a network that takes width.
func (o *Options) CheckFeatures(width int) error {
	switch width = o.Width(width); {
	case len(o.Features) > 0 && len(o.Features) != width:
		return fmt.Errorf("Options.Features describes %d features, but the network takes %d", len(o.Features), width)
	case len(o.Columns) > 0 && len(o.Columns) != width:
		return fmt.Errorf("Options.Columns names %d features, but the network takes %d", len(o.Columns), width)
	case slices.Contains(o.Columns, ""):
		return errors.New("Options.Columns has an empty name")
	case o.InputScale != 0 && o.Features.HasCategories():
		return errors.New("Options.InputScale can't apply to a network that takes categories")
	case o.Transpose && o.NeedsTable() != nil:
		return errors.New("Options.Transpose makes each column an input, so columns can't be named as features or be kept")
	}
	return o.namedFeatures().Validate()
}

// NeedsTable returns the error for inputs that are no table, or nil if they need not be one.
func (o *Options) NeedsTable() error {
	switch {
	case len(o.Columns) > 0:
		return errors.New("Options.Columns names the columns of a table, and this file is no table")
	case len(o.Keep) > 0:
		return errors.New("Options.Keep names the columns of a table, and this file is no table")
	case o.Features.HasCategories():
		return errors.New("the network takes categories by their names, so its inputs must be a table, as text or Parquet")
	}
	return nil
}

// Warning passes a warning to Warn, if that is set.
func (o *Options) Warning(warning error) {
	if o.Warn != nil {
		o.Warn(warning.Error())
	}
}

// Oriented turns what is said of a matrix into what is said of its file, or back.
func Oriented[E any](o *Options, rows, cols E) (E, E) {
	if o.Transpose {
		return cols, rows
	}
	return rows, cols
}
