package files

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/millrace-hpc/millrace/internal/argument"
	"github.com/millrace-hpc/millrace/internal/fileio/infile"
	"github.com/millrace-hpc/millrace/internal/fileio/layername"
	"github.com/millrace-hpc/millrace/internal/fileio/matrix"
	"github.com/millrace-hpc/millrace/internal/fileio/overwrite"
	"github.com/millrace-hpc/millrace/internal/memory"
	"github.com/millrace-hpc/millrace/internal/ordered"
	"github.com/millrace-hpc/millrace/internal/source"
	"github.com/millrace-hpc/millrace/sparse"
)

// A stack is the layers of a network in one format, as the files have them.
type stack interface {
	// dims returns the number of layers and the inputs of the first.
	dims() (layers, width int)
	// fetch readies layers first up to end for reading.
	fetch(ctx context.Context, first, end int) error
	// layer returns a valid layer that the caller may change.
	layer(ctx context.Context, i int, admit memory.Admit) (*sparse.Layer, error)
	// name returns the file that holds a layer.
	name(i int) string
	// assumed describes what had to be assumed of the first layers, if anything.
	assumed(layers int, o *Options) string
	// hidden reports whether a single name in [Options.Activation] applies to layer i of so many.
	hidden(i, layers int) bool
	// classes returns the names of the outputs of the first layers, or nil.
	classes(layers int) []string
	// features describes the inputs, or returns nil.
	features() matrix.Features
	// digest returns a checksum of the files that hold the first layers.
	digest(layers int) (uint32, error)
	// paths returns the files of a model, which may be more than the path that named it.
	paths() []string
	close() error
}

// A Network is a [sparse.Network] whose layers are read from files on demand.
// The layers that it has yielded stay valid after Close. They are all as the
// files were when it was opened: reading one that has changed since is an error.
type Network struct {
	stack         stack
	layers, width int
	options       Options
	use           *overwrite.Use
	unclaim       func()

	reading sync.RWMutex // held shared while layers are read; guards closed
	closed  bool
}

// OpenNetwork opens a folder or tar archive of layer files, one layer file, an ONNX
// model, a PyTorch state_dict in one or more safetensors files, or a packed network. It
// reads as little as the format allows, so a fault within a layer may show only in Layers.
func OpenNetwork(path string, options Options) (*Network, error) {
	if err := options.Validate(); err != nil {
		return nil, err
	}
	options.Warn = onceEach(options.Warn)
	n, mapped := &Network{options: options}, &mappedFiles{path: path}
	var err error
	if n.stack, err = openStack(path, mapped, &n.options); err != nil {
		return nil, infile.Wrap(path, cmp.Or(mapped.close(), err)) // a file that has changed explains any error
	}
	n.use = overwrite.Reading("the network", append([]string{path}, n.stack.paths()...)...)
	n.use.Order = options.Order
	n.unclaim = overwrite.ClaimRead(n, n.use)

	n.layers, n.width = n.stack.dims()
	switch {
	case options.Layers > n.layers:
		err = fmt.Errorf("Options.Layers is %d, but the network has only %d", options.Layers, n.layers)
	case options.Neurons > 0 && options.Neurons != n.width:
		err = fmt.Errorf("Options.Neurons is %d, but the network says that it takes %d", options.Neurons, n.width)
	case options.Layers > 0:
		n.layers = options.Layers
	}
	if count := len(options.Activation.each()); err == nil && count > 1 && count != n.layers && count != n.layers-1 {
		err = fmt.Errorf("Options.Activation names %d activations, but there are %d layers; name one for all, one for each, or one for each but the last", count, n.layers)
	}
	if err != nil {
		return nil, infile.Wrap(path, errors.Join(err, n.Close()))
	}
	return n, nil
}

// openStack adds any files that it maps to mapped.
func openStack(path string, mapped *mappedFiles, o *Options) (stack, error) {
	if info, err := os.Stat(path); err != nil {
		return nil, err
	} else if info.IsDir() {
		return openFolder(path, mapped, o)
	}
	if parent, name := filepath.Split(path); layername.IsTensorIndex(name) {
		shards, err := readTensorIndex(newFolder(parent), name)
		if err != nil {
			return nil, err
		}
		return shards.open(mapped, o)
	}
	s, err := infile.Open(path)
	if err != nil {
		return nil, err
	}
	defer s.Close()
	if s.Format == infile.Safetensors {
		return openTensors(mapped, s, o)
	}
	if s.Format == infile.ONNX {
		return openONNX(mapped, s, o)
	}
	file := s.Regular()
	if file == nil {
		return nil, errors.New("layers may be read more than once, so they cannot come from a pipe")
	}
	if s.Format == infile.Tar {
		if file, err = file.Dup(); err != nil {
			return nil, err
		}
		return openLayerFiles(newArchive(file, o.Layers), o)
	}
	return openLayerFiles(newSingleFile(path), o)
}

func openFolder(path string, mapped *mappedFiles, o *Options) (stack, error) {
	f := newFolder(path)
	names, err := f.list()
	if err != nil {
		return nil, err
	}
	if !layername.HasLayers(names, o.Order) {
		if shards, err := shardsIn(f, names); err != nil {
			return nil, err
		} else if shards != nil {
			return shards.open(mapped, o)
		}
		if at := slices.IndexFunc(names, func(name string) bool { return filepath.Ext(name) == ".onnx" }); at >= 0 {
			return nil, fmt.Errorf("the folder holds an ONNX model, %q; give that file", names[at])
		}
	}
	return openLayerFiles(f, o)
}

// onceEach serialises warnings, and drops those of a layer that is read again.
func onceEach(warn func(string)) func(string) {
	var mu sync.Mutex
	seen := map[string]bool{}
	return func(message string) {
		mu.Lock()
		defer mu.Unlock()
		if warn != nil && !seen[message] {
			seen[message] = true
			warn(message)
		}
	}
}

func (n *Network) origin() *overwrite.Use { return n.use }

// Len returns the number of layers.
func (n *Network) Len() int { return n.layers }

// Width returns the number of neurons that the first layer takes.
func (n *Network) Width() int { return n.width }

// Classes returns the name of each output, in the form of [ReadLabels], if the model
// has them, as a classifier from scikit-learn does. A lone output has two.
// Otherwise it returns nil.
func (n *Network) Classes() []string { return slices.Clone(n.stack.classes(n.layers)) }

// Files returns the paths of the files that make up a model, with its shards or its
// external data. For layer files or a packed network it returns nil.
func (n *Network) Files() []string { return n.stack.paths() }

// Assumed describes, for people, the stack of layers that the files were taken
// to be. It is empty if the files and the options left nothing to assume.
func (n *Network) Assumed() string { return n.stack.assumed(n.layers, &n.options) }

// Layers yields layers first up to end, which it reads a few ahead in parallel.
func (n *Network) Layers(ctx context.Context, first, end int) iter.Seq2[*sparse.Layer, error] {
	return n.layersBehind(ctx, memory.ProcessGate{}, first, end)
}

// Source lets a pipeline read the network within its budget of memory. A program has no need to call it.
func (n *Network) Source() source.Network { return source.Network{Self: n, Layers: n.layersBehind} }

func (n *Network) layersBehind(ctx context.Context, gate memory.Gate, first, end int) iter.Seq2[*sparse.Layer, error] {
	read := func(ctx context.Context, i int, awaitTurn func() error) (*sparse.Layer, error) {
		return n.layer(ctx, i, func(s memory.LayerSize) error { return gate.Admit(s, awaitTurn) })
	}
	return func(yield func(*sparse.Layer, error) bool) {
		if err := cmp.Or(argument.Require("context", ctx), argument.Range("layers", first, end, n.layers)); err != nil {
			yield(nil, err)
			return
		}
		if err := n.whileOpen(func() error { return n.stack.fetch(ctx, first, end) }); err != nil {
			yield(nil, err)
			return
		}
		i, given := first, 0
		for l, err := range ordered.RangeWithin(ctx, gate.Ahead, first, end, read) {
			if err == nil && i > first && l.In != given {
				l, err = nil, infile.Wrap(n.stack.name(i), fmt.Errorf(
					"layer %d takes %d neurons, but layer %d gives %d; layers are [in, out], or [out, in] with Options.Transpose", i+1, l.In, i, given))
			}
			if !yield(l, err) || err != nil {
				return
			}
			i, given = i+1, l.Out
		}
	}
}

func (n *Network) layer(ctx context.Context, i int, admit memory.Admit) (l *sparse.Layer, err error) {
	if err := n.whileOpen(func() error { l, err = n.stack.layer(ctx, i, admit); return err }); err != nil {
		return nil, infile.Wrap(n.stack.name(i), err)
	}
	o, hidden := &n.options, n.stack.hidden(i, n.layers)
	if l.IsGraph() && (o.Bias != nil || o.Cap != nil || o.activationOf(i, n.layers, hidden) != "") {
		return nil, infile.Wrap(n.stack.name(i), fmt.Errorf("layer %d is a graph of operations, with no one bias, cap or activation to replace; "+
			"leave out Options.Bias, Options.Cap, Options.Activation and Options.LastActivation", i+1))
	}
	if o.override(l, i, n.layers, hidden); o.Softmax && l.Softmax != 0 && l.Out == 1 {
		return nil, infile.Wrap(n.stack.name(i), errors.New("the softmax of one output is always 1; for a probability, set Options.LastActivation to \"sigmoid\""))
	}
	return l, nil
}

// activationOf returns the activation that the options give layer i of so many, if any.
// A single name in Activation is only for hidden layers.
func (o *Options) activationOf(i, layers int, hidden bool) string {
	switch each := o.Activation.each(); {
	case i == layers-1 && o.LastActivation != "":
		return string(o.LastActivation)
	case len(each) > 1 && i < len(each):
		return each[i]
	case len(each) == 1 && hidden:
		return each[0]
	}
	return ""
}

// override changes layer i of so many as the options ask.
func (o *Options) override(l *sparse.Layer, i, layers int, hidden bool) {
	if o.Bias != nil {
		l.Bias = []float64{*o.Bias}
	}
	if o.Cap != nil {
		if l.Cap = *o.Cap; !matrix.Finite(l.Cap) {
			l.Cap = 0
		}
	}
	if i == layers-1 && o.Softmax {
		l.Softmax = sparse.Probabilities
	}
	if activation := o.activationOf(i, layers, hidden); activation != "" {
		_ = l.SetActivation(activation) // Validate has checked the name
	}
}

func (n *Network) whileOpen(read func() error) error {
	// A layer may hold the lock while it waits for an earlier one, which must not wait behind Close.
	if !n.reading.TryRLock() {
		return os.ErrClosed
	}
	defer n.reading.RUnlock()
	if n.closed {
		return os.ErrClosed
	}
	return read()
}

// Close waits for the layers that are being read, and releases the files. It
// returns an error if a file that was mapped into memory has changed.
func (n *Network) Close() error {
	n.reading.Lock()
	defer n.reading.Unlock()
	if n.closed {
		return nil
	}
	n.closed = true
	n.unclaim()
	return n.stack.close()
}
