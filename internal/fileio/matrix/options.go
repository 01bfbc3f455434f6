package matrix

import "cmp"

// Options are the fields of files.Options that describe a file of one matrix.
type Options struct {
	Rows, Neurons                  int
	ZeroBased, OneBased, Transpose bool
	Format                         Format
	InputScale                     float64
	LabelColumn                    string
	SkipColumns                    []string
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
		h.Width, h.Labelled, h.LabelColumn = cmp.Or(width, o.Neurons), true, o.LabelColumn
	}
	return h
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
