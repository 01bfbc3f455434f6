package main

import (
	"encoding/csv"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/millrace-hpc/millrace/internal/fileio/matrix"
	"github.com/millrace-hpc/millrace/internal/fileio/overwrite"
	"github.com/millrace-hpc/millrace/internal/quote"
	"github.com/millrace-hpc/millrace/sparse"
	"github.com/millrace-hpc/millrace/sparse/files"
)

// fileFlags are the flags that name a network and inputs, and describe their files.
type fileFlags struct {
	network string
	inputs  pathsFlag
	options files.Options
}

// register adds the flags to a command. A wrong value is refused as it is parsed.
func (f *fileFlags) register(cmd *cobra.Command) {
	flags, o := cmd.Flags(), &f.options
	flags.StringVar(&f.network, "network", "", "`PATH` of the network: an ONNX model, safetensors, or a folder or tar archive of layers")
	flags.Var(&f.inputs, "input", "`PATH` of the inputs, one a row: a file, a folder of shards, or - for standard input; may be repeated")
	flags.Func("format", "text is `triplets|table|svmlight`: that of the inputs, or with none, of the layers",
		oneOf(func(text string) { o.Format = files.Format(text) }, "triplets", "table", "svmlight"))
	flags.Func("input-scale", "multiply the inputs by `S`, which may be written 1/255", setScale(&o.InputScale))
	flags.Var((*namesFlag)(&o.Columns), "columns", "a table's features `A,B,…`, by name, in the network's order (default the names that the model holds)")
	flags.StringVar(&o.LabelColumn, "label-column", "", "the name, or number from 1, of a table's column `C` of true classes, unless it is named label")
	flags.Var((*namesFlag)(&o.SkipColumns), "skip-columns", "the names, or numbers from 1, of a table's columns `a,b,c` that are no features, or none to say that all are")
	flags.Func("header", "`yes|no`: whether a table of inputs opens with a header, where that line could be a row",
		oneOf(func(text string) { o.Header = new(text == "yes") }, "yes", "no"))
	flags.BoolVar(&o.SkipEmptyRows, "skip-empty-rows", false, "leave out a table's rows of empty cells, so that later rows move up")
	flags.BoolVar(&o.Pad, "pad", false, "take zeros for the last columns of narrow inputs, and for a bias file that a layer lacks")
	flags.Func("layers", "take the first `N` layers (default all)", setCount(&o.Layers, math.MaxInt32))
	flags.Func("bias", "add `B` to every neuron, in place of the network's own bias", setBias(&o.Bias))
	flags.Func("cap", "limit every activation to `C|none`, in place of the network's own cap", setCap(&o.Cap))
	flags.Func("rows", "there are `N` inputs, which triplets cannot show if the last are all zero", setCount(&o.Rows, math.MaxInt32))
	flags.Func("neurons", "triplet layers are `N` × N, and inputs are N wide", setCount(&o.Neurons, sparse.MaxWidth))
	flags.Func("index-base", "triplets count from `0|1`, and so does svmlight, which needs this unless it shows which (default 1)",
		oneOf(func(text string) { o.ZeroBased, o.OneBased = text == "0", text == "1" }, "0", "1"))
	flags.BoolVar(&o.Transpose, "transpose", false, "swap the rows and columns of the network's files, or with no network, of the inputs")
	flags.Func("activation", activationNames+" after every layer but the last, or a list of one a layer", setActivation(&o.Activation, true))
	flags.Func("last-activation", activationNames+" after the last layer", setActivation(&o.LastActivation, false))
	flags.BoolVar(&o.Softmax, "softmax", false, "make the last layer give probabilities")
	flags.Var((*namesFlag)(&o.Order), "order", "the PyTorch modules or layer files `a,b,c`, first to last, with any activations among a model's")
}

// A pathsFlag gathers a path each time that it is given.
type pathsFlag []string

func (p *pathsFlag) String() string { return strings.Join(*p, ", ") }
func (*pathsFlag) Type() string     { return "func" }

func (p *pathsFlag) Set(path string) error {
	if path != "" {
		*p = append(*p, path)
	}
	return nil
}

// A namesFlag gathers names with commas between them. A name that holds a comma has quotes around it.
type namesFlag []string

func (o *namesFlag) String() string { return strings.Join(*o, ",") }
func (*namesFlag) Type() string     { return "func" }

func (o *namesFlag) Set(text string) error {
	list := csv.NewReader(strings.NewReader(text))
	list.LazyQuotes, list.TrimLeadingSpace = true, true
	lines, err := list.ReadAll()
	if err != nil || len(lines) == 0 {
		return errors.New("want names with commas between them")
	}
	for _, name := range slices.Concat(lines...) {
		if name = strings.TrimSpace(name); name == "" {
			return errors.New("want names with commas between them")
		}
		*o = append(*o, name)
	}
	return nil
}

// oneOf refuses any text but one of the choices, which it passes to set.
func oneOf(set func(string), choices ...string) func(string) error {
	return func(text string) error {
		if last := len(choices) - 1; !slices.Contains(choices, text) {
			return fmt.Errorf("want %s or %s", strings.Join(choices[:last], ", "), choices[last])
		}
		set(text)
		return nil
	}
}

func setCount(dst *int, most int) func(string) error {
	return func(text string) (err error) {
		if *dst, err = strconv.Atoi(text); err != nil || *dst < 1 || *dst > most {
			return fmt.Errorf("want a whole number from 1 to %d", most)
		}
		return nil
	}
}

func setBias(dst **float64) func(string) error {
	return func(text string) error {
		bias, err := strconv.ParseFloat(text, 64)
		if err != nil || math.IsNaN(bias) || math.IsInf(bias, 0) {
			return errors.New("want a finite number")
		}
		*dst = &bias
		return nil
	}
}

func setScale(dst *float64) func(string) error {
	return func(text string) error {
		var above, below *float64
		numerator, denominator, divided := strings.Cut(text, "/")
		if !divided {
			denominator = "1"
		}
		if setBias(&above)(numerator) == nil && setBias(&below)(denominator) == nil {
			if *dst = *above / *below; *dst != 0 && !math.IsInf(*dst, 0) && !math.IsNaN(*dst) {
				return nil
			}
		}
		return errors.New("want a number other than 0, or a fraction such as 1/255")
	}
}

func setCap(dst **float64) func(string) error {
	return func(text string) error {
		if text == "none" {
			*dst = new(0.0)
		} else if setBias(dst)(text) != nil || **dst <= 0 {
			return errors.New("want a positive number or none")
		}
		return nil
	}
}

// activationNames is the placeholder of a flag that takes one.
const activationNames = "`relu|none|relu6|leaky-relu[:SLOPE]|gelu|gelu-tanh|silu|tanh|sigmoid`"

func setActivation(dst *files.Activation, list bool) func(string) error {
	return func(text string) error {
		names := []string{text}
		if list {
			names = strings.Split(text, ",")
		}
		for _, name := range names {
			if err := new(sparse.Layer).SetActivation(name); err != nil {
				return err
			}
		}
		*dst = files.Activation(text)
		return nil
	}
}

// openNetwork opens --network. warn may be nil.
func (f *fileFlags) openNetwork(cmd *cobra.Command, warn func(string)) (*files.Network, error) {
	options := f.options
	if options.Warn = warn; len(f.inputs) > 0 {
		options.Format = ""
	}
	network, err := files.OpenNetwork(f.network, options)
	if err != nil {
		return nil, fileUsage(err)
	}
	// Only a model can say which other files it has.
	if err := spare(cmd, overwrite.Use{Role: "a file of --network", More: network.Files()}); err != nil {
		return nil, errors.Join(err, network.Close())
	}
	return network, nil
}

// inputOptions returns the options that describe --input. warn may be nil.
func (f *fileFlags) inputOptions(warn func(string)) files.Options {
	options := f.options
	options.Warn, options.Transpose = warn, options.Transpose && f.network == ""
	return options
}

// datasetOptions is inputOptions for package dataset.
func (f *fileFlags) datasetOptions(warn func(string)) (matrix.Options, error) {
	o := f.inputOptions(warn)
	return matrix.Options{
		Rows: o.Rows, Neurons: o.Neurons, ZeroBased: o.ZeroBased, OneBased: o.OneBased, Transpose: o.Transpose,
		Format: matrix.Format(o.Format), InputScale: o.InputScale, LabelColumn: o.LabelColumn, SkipColumns: o.SkipColumns,
		Columns: o.Columns, Keep: o.Keep,
		Header: o.Header, SkipEmptyRows: o.SkipEmptyRows, Pad: o.Pad, Warn: o.Warn,
	}, fileUsage(o.Validate())
}

// fileUsage words an error of package files for the command, and marks those that a command line causes.
func fileUsage(err error) error {
	if err == nil {
		return nil
	}
	err = quote.Path(err)
	if errors.Is(err, files.ErrNoBias) || errors.Is(err, files.ErrAmbiguous) || errors.Is(err, files.ErrExtension) {
		return usageErrorf("%w", flagError{err})
	}
	return flagError{err}
}

// warnOn returns a function that prints a command's warnings.
func warnOn(cmd *cobra.Command) func(string) {
	return func(message string) { cmd.PrintErrln("millrace: warning:", withFlags(message)) }
}
