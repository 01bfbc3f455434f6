package files

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/millrace-hpc/millrace/internal/fileio/infile"
	"github.com/millrace-hpc/millrace/internal/fileio/layername"
	"github.com/millrace-hpc/millrace/internal/fileio/matrix"
	"github.com/millrace-hpc/millrace/internal/memory"
	"github.com/millrace-hpc/millrace/internal/ordered"
	"github.com/millrace-hpc/millrace/sparse"
	"github.com/millrace-hpc/millrace/sparse/internal/challenge"
)

// layerFiles is a stack with a file for each layer.
type layerFiles struct {
	container container
	options   *Options
	format    *matrix.Options // those of the options that describe each file
	names     []string
	biases    []string // the name of each layer's bias file, or empty
	infos     []layerInfo
	// manifest is the name of the file that gave the infos, if one did.
	manifest string
	// shapedBy says where the shapes come from, for messages.
	shapedBy string
	guessed  bool // some shapes are only the greatest indices in triplet text
	// guessedReLU says that the last layer has one only because [Options.Guess] allows it.
	guessedReLU bool
}

// openLayerFiles takes ownership of a container.
func openLayerFiles(s container, o *Options) (stack, error) {
	f := &layerFiles{container: s, options: o, format: o.forMatrix()}
	if err := f.describe(); err != nil {
		return nil, errors.Join(err, s.close())
	}
	return f, nil
}

// describe finds the layer files, and all about them except their edges.
func (f *layerFiles) describe() error {
	all, err := f.container.list()
	if err != nil {
		return err
	}
	var layers, ignored []layername.Name
	if _, alone := f.container.(singleFile); alone {
		layers = []layername.Name{layername.Parse(all[0])}
	} else if layers, ignored, err = layername.Choose(all, f.options.Order, f.options.Layers); err != nil {
		return err
	}
	f.infos = make([]layerInfo, len(layers))
	for i, n := range layers {
		f.names, f.biases = append(f.names, n.Path), append(f.biases, n.Bias)
		f.infos[i].In, f.infos[i].Out, f.shapedBy = n.Neurons, n.Neurons, "by the file's name"
		if challenge.Official(n.Neurons) {
			f.infos[i].Bias, f.infos[i].Cap = bias{challenge.Bias(n.Neurons)}, new(float64(challenge.Cap))
		}
	}
	f.container.watch(f.names...)
	if alone, ok := f.container.(singleFile); ok {
		err = f.applyManifestBeside(alone)
	} else if name := path.Join(path.Dir(f.names[0]), manifestName); slices.Contains(all, name) {
		err = f.applyManifest(name)
	}
	if err != nil {
		return err
	}
	if err := f.settleShapes(); err != nil {
		return err
	}
	if err := f.settleBiases(); err != nil || f.manifest != "" {
		return err
	}
	// If the layers are cut short, nothing that follows the last of them matters.
	if more, _, _ := layername.Choose(all, f.options.Order, f.options.Layers+1); f.options.Layers > 0 && len(more) > f.options.Layers {
		return nil
	}
	for _, n := range ignored {
		if err := f.passOver(n); err != nil {
			return infile.Wrap(f.container.path(n.Path), err)
		}
	}
	return f.requireLastActivation(layers[len(layers)-1])
}

// passOver leaves out a matrix whose name has no number, unless it has a bias file or could follow the last layer.
func (f *layerFiles) passOver(n layername.Name) error {
	out := f.infos[len(f.infos)-1].Out
	f.container.watch(n.Path)
	e, err := f.measure(context.Background(), n.Path, out)
	// Results may lie beside the layers. They are as wide as the last, or are triplets, whose shape says little.
	if n.Bias != "" || err == nil && e.stated && e.in == out && e.out != out && !n.IsBias() {
		return matrix.Ambiguousf("it seems to be a layer, but its name has no number; list the layers in Options.Order, with it or without")
	}
	f.format.Warning(infile.Wrap(f.container.path(n.Path), errors.New("not taken as a layer, since its name has no number; see Options.Order")))
	return nil
}

// requireLastActivation makes no guess for layers with bias files. Those come from
// training, where the last layer seldom has the ReLU that the others have.
func (f *layerFiles) requireLastActivation(last layername.Name) error {
	o := f.options
	trained := slices.ContainsFunc(f.biases, func(name string) bool { return name != "" }) && last.Neurons == 0
	if !trained || o.LastActivation != "" || len(o.Activation.each()) >= max(len(f.names), 2) {
		return nil
	}
	if f.guessedReLU = true; o.Guess {
		return nil
	}
	return matrix.Ambiguousf(`the layer files do not say whether the last has a ReLU; if it gives scores, set Options.LastActivation to "none", ` +
		`and otherwise set Options.LastActivation to "relu"`)
}

// settleBiases keeps the bias files that nothing overrides, and makes sure that every layer has a bias.
func (f *layerFiles) settleBiases() error {
	some := slices.ContainsFunc(f.biases, func(name string) bool { return name != "" })
	for i, info := range f.infos {
		switch {
		case f.options.Bias != nil && f.biases[i] != "":
			f.format.Warning(errors.New("Options.Bias takes the place of the network's bias files"))
			f.biases[i] = ""
		case f.options.Bias != nil, info.Bias != nil && f.manifest != "":
			f.biases[i] = ""
		case f.biases[i] != "":
			f.container.watch(f.biases[i])
		case info.Bias == nil && !some:
			return ErrNoBias
		case info.Bias == nil && !f.options.Pad:
			return infile.Wrap(f.name(i), matrix.Ambiguousf("it has no bias file, and other layers have one; add its file, or if it has no bias, set Options.Pad"))
		}
	}
	return nil
}

// withBiases returns the files of layers first up to end.
func (f *layerFiles) withBiases(first, end int) []string {
	return slices.DeleteFunc(slices.Concat(f.names[first:end], f.biases[first:end]), func(name string) bool { return name == "" })
}

func (f *layerFiles) readInfos(name string) ([]layerInfo, error) {
	f.container.watch(name)
	r, err := f.container.open(name)
	if err != nil {
		return nil, infile.Wrap(f.container.path(name), err)
	}
	defer r.Close()
	infos, err := readManifest(r)
	return infos, infile.Wrap(f.container.path(name), r.Verdict(err))
}

// applyManifestBeside describes a single layer as its folder's manifest does, if it is one of that network's.
func (f *layerFiles) applyManifestBeside(alone singleFile) error {
	if _, err := os.Stat(alone.path(manifestName)); err != nil {
		return nil //nolint:nilerr // there is no manifest
	}
	names, err := newFolder(cmp.Or(alone.root, ".")).list()
	if err != nil || !layername.Matcher(names, nil)(alone.name) {
		return err
	}
	infos, err := f.readInfos(manifestName)
	if err != nil {
		return err
	}
	layers, _, _ := layername.Choose(names, nil, len(infos))
	at := slices.IndexFunc(layers, func(n layername.Name) bool { return n.Path == alone.name })
	if at < 0 {
		return fmt.Errorf("nothing shows which layer it is of the %s beside it; to run it without that, move it to another folder", manifestName)
	}
	f.infos, f.manifest, f.shapedBy = infos[at:at+1], manifestName, "by "+manifestName
	return nil
}

func (f *layerFiles) applyManifest(name string) error {
	infos, err := f.readInfos(name)
	if err != nil {
		return err
	}
	switch found := len(f.names); {
	case found > len(infos):
		return fmt.Errorf("%s lists %d layers, but there is also %q", manifestName, len(infos), f.names[len(infos)])
	case found < len(infos) && (f.options.Layers == 0 || found < f.options.Layers):
		return fmt.Errorf("layer %d is missing: %s lists %d layers, but the last is %q", found+1, manifestName, len(infos), f.names[found-1])
	}
	f.infos, f.manifest, f.shapedBy = infos[:len(f.names)], name, "by "+manifestName
	return nil
}

// settleShapes gives every layer a shape, reading the files if nothing else says.
func (f *layerFiles) settleShapes() error {
	if n := f.options.Neurons; n > 0 {
		for i := range f.infos {
			if f.infos[i].Graph != nil {
				continue // its operations fix its shape
			}
			if info := &f.infos[i]; len(info.Bias) > 1 && len(info.Bias) != n {
				return fmt.Errorf("Options.Neurons is %d, but %s gives layer %d %d biases", n, manifestName, i+1, len(info.Bias))
			}
			f.infos[i].In, f.infos[i].Out, f.shapedBy = n, n, "by Options.Neurons"
		}
	}
	if !slices.ContainsFunc(f.infos, func(l layerInfo) bool { return l.In == 0 }) {
		return infile.Wrap(f.name(0), checkLayerShape(f.infos[0].In, f.infos[0].Out))
	}

	ctx := context.Background()
	if err := f.fetch(ctx, 0, len(f.names)); err != nil {
		return err
	}
	var extents []extent
	measure := func(ctx context.Context, i int) (extent, error) { return f.measure(ctx, f.names[i], sparse.MaxWidth) }
	for e, err := range ordered.Range(ctx, 0, len(f.names), measure) {
		if err != nil {
			return err
		}
		extents, f.guessed = append(extents, e), f.guessed || !e.stated
	}
	// A neuron between two layers may have edges in only one of them.
	for i, e := range extents {
		if !e.stated && i > 0 {
			e.in = max(e.in, extents[i-1].out)
		}
		if !e.stated && i+1 < len(extents) {
			e.out = max(e.out, extents[i+1].in)
		}
		f.infos[i].In, f.infos[i].Out = e.in, e.out
	}
	f.shapedBy = "when the network was opened"
	return nil
}

// An extent is the shape that a file states, or else its greatest indices.
type extent struct {
	in, out int
	stated  bool
}

var errStated = errors.New("the shape is known")

// measure reads as much of a file as it takes to find its extent. It stops at an edge from beyond widest.
func (f *layerFiles) measure(ctx context.Context, name string, widest int) (e extent, err error) {
	const reason = "the limit for a layer"
	entries := matrix.Collector[float64]{Base: f.format.Base()}
	var rows, cols int
	req := &matrix.Request[float64]{Add: entries.Measure, Shape: func(r, c int) error { rows, cols, e.stated = r, c, true; return errStated }}
	req.Rows, req.Cols = matrix.Oriented(f.format, matrix.Bound{Size: widest, Reason: reason}, matrix.Bound{Size: sparse.MaxWidth, Reason: reason})
	err = f.read(ctx, name, req)
	e.in, e.out = matrix.Oriented(f.format, max(rows, entries.Lists), max(cols, entries.Width))
	switch {
	case err == nil && entries.Entries == 0:
		err = errNoEdges
	case err == nil, errors.Is(err, errStated):
		err = checkLayerShape(e.in, e.out)
	}
	return e, infile.Wrap(f.container.path(name), err)
}

var errNoEdges = errors.New("the file holds no edges")

func (f *layerFiles) read(ctx context.Context, name string, req *matrix.Request[float64]) error {
	stored, err := f.container.open(name)
	if err != nil {
		return err
	}
	s, err := infile.NewSource(name, stored)
	if err != nil {
		return err
	}
	defer s.Close()
	hints := f.format.Hints()
	hints.Format, hints.Checked = cmp.Or(req.Format, hints.Format), req.Checked
	req.Hints = hints
	req.Warn = func(warning error) { f.format.Warning(infile.Wrap(f.container.path(name), warning)) }
	return stored.Verdict(infile.ReadMatrix(ctx, s, req))
}

// chunkEntryBytes is what an entry takes until it has been sorted into its neuron's list.
const chunkEntryBytes = 16

func (f *layerFiles) layer(ctx context.Context, i int, admit memory.Admit) (*sparse.Layer, error) {
	info, o := f.infos[i], f.format
	info.In, info.Out = info.storedShape()
	reason := fmt.Sprintf("the layer is %d × %d %s", info.In, info.Out, f.shapedBy)
	edges := matrix.Collector[float64]{ByColumn: !o.Transpose, Base: o.Base()}
	stated := false
	admitEntries := func(entries int) error {
		return admit(memory.LayerSize{In: info.In, Out: info.Out, Edges: entries, Scratch: entries * chunkEntryBytes})
	}
	var refusal error
	add := func(chunk *matrix.Chunk[float64]) error {
		if refusal == nil {
			refusal = admitEntries(edges.Entries + len(chunk.Value))
		}
		if refusal != nil {
			return edges.Measure(chunk) // so that the refusal can give the layer's whole size
		}
		return edges.Add(chunk)
	}
	req := &matrix.Request[float64]{Add: add, Shape: func(rows, cols int) error {
		stated, edges.Base = true, 1
		if in, out := matrix.Oriented(o, rows, cols); in != info.In || out != info.Out {
			return fmt.Errorf("the file holds a layer of %d × %d, but %s", in, out, reason)
		}
		return nil
	}}
	req.Rows, req.Cols = matrix.Oriented(o, matrix.Bound{Size: info.In, Reason: reason}, matrix.Bound{Size: info.Out, Reason: reason})
	if err := f.read(ctx, f.names[i], req); err != nil {
		return nil, err
	}
	if err := cmp.Or(admitEntries(edges.Entries), refusal); err != nil {
		return nil, err
	}
	lists, err := edges.Compress(0, info.Out)
	switch {
	case err != nil:
		return nil, err
	case info.Edges != nil && *info.Edges != len(lists.Index):
		return nil, fmt.Errorf("the file holds %d edges, but %s says %d", len(lists.Index), manifestName, *info.Edges)
	case info.Edges == nil && edges.Entries == 0 && !stated:
		return nil, errNoEdges
	}

	l := &sparse.Layer{
		In: info.In, Out: info.Out, Start: lists.Start, Source: lists.Index, Weight: lists.Value,
		Bias: info.Bias,
	}
	if f.biases[i] != "" {
		if l.Bias, err = f.readBias(ctx, f.biases[i], l.Out); err != nil {
			return nil, err
		}
	}
	return f.infos[i].layer(l)
}

func (f *layerFiles) dims() (layers, width int) { return len(f.names), f.infos[0].In }
func (f *layerFiles) name(i int) string         { return f.container.path(f.names[i]) }
func (*layerFiles) hidden(i, layers int) bool   { return i < layers-1 }
func (*layerFiles) paths() []string             { return nil }
func (f *layerFiles) close() error              { return f.container.close() }

func (f *layerFiles) fetch(ctx context.Context, first, end int) error {
	return f.container.fetch(ctx, f.withBiases(first, end))
}

func (f *layerFiles) digest(layers int) (uint32, error) {
	names := f.withBiases(0, layers)
	if f.manifest != "" {
		names = append(names, f.manifest)
	}
	return f.container.digest(names)
}

func (f *layerFiles) assumed(layers int, _ *Options) string {
	var notes []string
	if f.guessed {
		notes = append(notes, f.guessedWidths(layers))
	}
	if f.guessedReLU {
		notes = append(notes, `the last layer is taken to have a ReLU too; if it gives scores, set Options.LastActivation to "none"`)
	}
	return strings.Join(notes, "\n")
}

func (f *layerFiles) guessedWidths(layers int) string {
	const most = 20
	widths := []string{fmt.Sprint(f.infos[0].In)}
	for i, info := range f.infos[:layers] {
		if i < most || i == layers-1 {
			widths = append(widths, fmt.Sprint(info.Out))
		} else if i == most {
			widths = append(widths, "…")
		}
	}
	return fmt.Sprintf("the layers are taken to be %s wide, from their greatest indices; Options.Neurons or a %s can say otherwise",
		strings.Join(widths, " → "), manifestName)
}
