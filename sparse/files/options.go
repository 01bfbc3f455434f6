package files

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/millrace-hpc/millrace/internal/fileio/matrix"
	"github.com/millrace-hpc/millrace/sparse"
)

// An Activation is the function that follows a layer, by any name that
// [sparse.Layer.SetActivation] takes, such as "gelu" or "leaky-relu:0.2". The
// empty one leaves the choice to the file.
type Activation string

// The commonest activations.
const (
	ReLU   Activation = "relu"
	Linear Activation = "none"
)

// each returns the names in a list.
func (a Activation) each() []string { return strings.Split(string(a), ",") }

func checkActivations(flag string, names ...string) error {
	for _, name := range names {
		if err := new(sparse.Layer).SetActivation(name); err != nil && (name != "" || len(names) > 1) {
			return fmt.Errorf("%s: %w", flag, err)
		}
	}
	return nil
}

// A Format is a way to write a matrix as text. The empty one is told from the
// file's first lines.
type Format string

// The formats.
const (
	// Triplets have a row, a column and a value on each line.
	Triplets Format = "triplets"
	// A Table has a whole row on each line.
	Table Format = "table"
	// SVMLight has a label and index:value pairs on each line.
	SVMLight Format = "svmlight"
)

// ErrNoBias reports layer files whose bias is not known. Set [Options.Bias].
var ErrNoBias = errors.New("the layer files do not state their bias; put files such as bias1.txt beside them, or set Options.Bias, which may be 0")

// ErrAmbiguous reports files that could be read in more than one way. The
// message of the error that wraps it says what settles which.
var ErrAmbiguous = matrix.ErrAmbiguous

// Options say what a file does not say about itself, or override what it does.
// The zero value takes every file as it is.
type Options struct {
	// Layers is how many of a network's first layers to take, or 0 for all.
	Layers int
	// Bias and Cap replace those of every layer. A Cap of zero is no limit.
	Bias, Cap *float64
	// Activation replaces that of every layer but the last, and LastActivation
	// that of the last layer taken. Activation may also list one for each layer,
	// with or without the last, as in "gelu,tanh".
	Activation, LastActivation Activation
	// Softmax makes the last layer taken give probabilities.
	Softmax bool
	// Order names a network's PyTorch modules or layer files, first to last.
	// It may pick a part of a model.
	Order []string
	// Guess lets a state_dict open with ReLU between its layers, where Activation or Order
	// would have to say. Set it only to compare the outputs with known ones, as --expect does.
	Guess bool

	// Rows is the number of inputs, which triplet text cannot show if the last
	// ones are all zero. Shards of triplets need it.
	Rows int
	// Neurons is the width of inputs, and both sides of layers in triplet text.
	Neurons int
	// ZeroBased says that triplets and svmlight count from 0, and OneBased that they count
	// from 1. With neither, triplets count from 1, and svmlight must show how it counts.
	ZeroBased, OneBased bool
	// Transpose says that a file has its rows and columns the other way round:
	// layer files [out, in], PyTorch weights [in, out], inputs one a column.
	Transpose bool
	// Format is that of text which could be read in more than one way.
	Format Format
	// InputScale multiplies the inputs, unless it is 0.
	InputScale float64
	// Features describes what the network takes, as [Network.Features] does. If they have names,
	// and a table has a header, its columns are matched by name and its others are ignored.
	Features []Feature
	// Columns names a table's features in the network's order, in place of any names in
	// Features. For a table with no header it has their numbers, from 1.
	Columns []string
	// Keep has the names, or else the numbers from 1, of a table's columns to keep for [Inputs.Kept]
	// and [CreateNamedPredictions]. Where features go by position, a kept column is no feature.
	Keep []string
	// LabelColumn is the name, or else the number from 1, of a table's column of
	// true classes. A column that is named "label" is one without it.
	LabelColumn string
	// SkipColumns has the names, or else the numbers from 1, of a table's columns that
	// are no features, such as an id. With it, or with just "none" in it, a feature
	// may have a name such as "id" or "target", which is otherwise refused.
	SkipColumns []string
	// Header says whether a table of inputs opens with a header, where that line could be a row.
	Header *bool
	// SkipEmptyRows leaves out a table's rows of empty cells, so that later rows move up.
	SkipEmptyRows bool
	// Pad gives zeros for the last columns of inputs that state too small a width, and
	// for the bias of a layer that has no bias file among others that have one.
	Pad bool

	// Warn is told of what was read but looks suspect. A network or a set of
	// inputs never calls it twice at once, or twice with the same message.
	Warn func(message string)
}

// Validate returns an error if a field has a value that no file could suit.
func (o *Options) Validate() error {
	switch {
	case o.ZeroBased && o.OneBased:
		return errors.New("Options.ZeroBased and Options.OneBased are both set")
	case o.Layers < 0:
		return fmt.Errorf("Options.Layers %d is negative", o.Layers)
	case o.Bias != nil && !matrix.Finite(*o.Bias):
		return fmt.Errorf("Options.Bias %v is not finite", *o.Bias)
	case o.Cap != nil && !(*o.Cap >= 0):
		return fmt.Errorf("Options.Cap %v is not positive", *o.Cap)
	case !slices.Contains([]Format{"", Triplets, Table, SVMLight}, o.Format):
		return fmt.Errorf("Options.Format %q is not triplets, table or svmlight", o.Format)
	case !matrix.Finite(o.InputScale):
		return fmt.Errorf("Options.InputScale %v is not finite", o.InputScale)
	case o.Rows < 0 || o.Rows > matrix.MaxSide:
		return fmt.Errorf("Options.Rows %d is outside 1..%d", o.Rows, matrix.MaxSide)
	case o.Neurons < 0 || o.Neurons > sparse.MaxWidth:
		return fmt.Errorf("Options.Neurons %d is outside 1..%d", o.Neurons, sparse.MaxWidth)
	}
	return cmp.Or(checkActivations("Options.Activation", o.Activation.each()...), checkActivations("Options.LastActivation", string(o.LastActivation)))
}

// forMatrix returns the options that describe a file of one matrix.
func (o *Options) forMatrix() *matrix.Options {
	return &matrix.Options{
		Rows: o.Rows, Neurons: o.Neurons, ZeroBased: o.ZeroBased, OneBased: o.OneBased, Transpose: o.Transpose,
		Format: matrix.Format(o.Format), InputScale: o.InputScale, LabelColumn: o.LabelColumn, SkipColumns: o.SkipColumns,
		Features: o.Features, Columns: o.Columns, Keep: o.Keep,
		Header: o.Header, SkipEmptyRows: o.SkipEmptyRows, Pad: o.Pad, Warn: o.Warn,
	}
}
