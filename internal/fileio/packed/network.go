package packed

import (
	"cmp"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"io"
	"iter"

	"github.com/millrace-hpc/millrace/internal/fileio/safetensors"
	"github.com/millrace-hpc/millrace/internal/fileio/steps"
	"github.com/millrace-hpc/millrace/internal/memory"
	"github.com/millrace-hpc/millrace/internal/raw"
	"github.com/millrace-hpc/millrace/sparse"
)

type layerInfo struct {
	In  int `json:"in"`
	Out int `json:"out"`
	steps.Steps
	// Scaled says that the layer has tensors for a scale and a shift.
	Scaled bool `json:"scaled,omitempty"`
	// Graph says that it has a tensor of operations, and that the others hold their stack.
	Graph bool `json:"graph,omitempty"`
}

// layerParts are the tensors of a layer, and the types that each may have.
var layerParts = [...]struct {
	name   string
	dtypes []string
}{
	{"start", []string{"I64"}},
	{"bias", []string{double}},
	{"weight", []string{single, double}},
	{"source", []string{"I32"}},
	{"scale", []string{double}},
	{"shift", []string{double}},
}

// plainParts is how many of layerParts a layer has if it is not scaled.
const plainParts = 4

func tensorName(layer int, part string) string { return fmt.Sprintf("layers.%d.%s", layer, part) }

// A Network is a packed network. A layer's bytes are touched only when it is read.
type Network struct{ r *reader }

// OpenNetwork checks the header of a packed network.
func OpenNetwork(f *safetensors.File) (*Network, error) {
	r, err := open(f, networkKind)
	if err != nil {
		return nil, err
	}
	if len(r.Layers) == 0 {
		return nil, damaged("it lists no layers")
	}
	for i, info := range r.Layers {
		if min(info.In, info.Out) < 1 || max(info.In, info.Out) > sparse.MaxWidth {
			return nil, fmt.Errorf("layer %d has shape %d × %d, outside 1..%d", i+1, info.In, info.Out, sparse.MaxWidth)
		}
		if info.Activation == "" {
			return nil, damaged("layer %d has no activation", i+1)
		}
		if err := info.Check(r.version); err != nil {
			return nil, damaged("layer %d: %w", i+1, err)
		}
	}
	if err := r.Check(r.Layers[0].In, r.Layers[len(r.Layers)-1].Out); err != nil {
		return nil, damaged("%w", err)
	}
	return &Network{r}, nil
}

// Names returns those of the last layer's classes and the first one's features.
func (n *Network) Names() steps.Names { return n.r.Names }

// Len returns the number of layers.
func (n *Network) Len() int { return len(n.r.Layers) }

// Width returns the number of inputs to the first layer.
func (n *Network) Width() int { return n.r.Layers[0].In }

// Checksum covers every layer, by way of their checksums.
func (n *Network) Checksum() uint32 {
	return crc32.ChecksumIEEE([]byte(n.r.file.Metadata[contentsKey]))
}

// Layer verifies a layer and returns a copy of it, which outlives the file.
func (n *Network) Layer(i int, admit memory.Admit) (*sparse.Layer, error) {
	info, parts := n.r.Layers[i], layerParts[:]
	if !info.Scaled {
		parts = parts[:plainParts]
	}
	var tensors []*safetensors.Tensor
	for _, part := range parts {
		t, err := n.r.vector(tensorName(i, part.name), part.dtypes...)
		if err != nil {
			return nil, err
		}
		tensors = append(tensors, t)
	}
	start, bias, weight, source := tensors[0], tensors[1], tensors[2], tensors[3]

	size := memory.LayerSize{In: info.In, Out: info.Out, Edges: max(weight.Shape[0], source.Shape[0])}
	if info.Scaled {
		size.Scratch = 2 * raw.Size[float64]() * size.Edges // for the copies of the weights that sparse.Fuse makes
	}
	if err := admit(size); err != nil {
		return nil, fmt.Errorf("layer %d: %w", i+1, err)
	}
	l := &sparse.Layer{
		In: info.In, Out: info.Out,
		Start: clone[int64](start), Source: clone[int32](source), Bias: clone[float64](bias),
		Weight: make([]float64, weight.Shape[0]),
	}
	weight.Type().Decode(l.Weight, weight.Data)
	if info.Scaled {
		l.Scale, l.Shift = clone[float64](tensors[4]), clone[float64](tensors[5])
	}
	// Verifying comes after copying, lest the file change between the two.
	for _, t := range tensors {
		if err := n.r.compare(t, crc32.ChecksumIEEE(t.Data)); err != nil {
			return nil, err
		}
	}
	if info.Graph {
		var err error
		if l, err = n.graph(i, l); err != nil {
			return nil, err
		}
	}
	if err := cmp.Or(info.Apply(l), l.Validate()); err != nil {
		return nil, damaged("layer %d: %w", i+1, err)
	}
	return l, nil
}

// graph reads a layer's operations, and gives them the weights of their stack.
func (n *Network) graph(i int, stack *sparse.Layer) (*sparse.Layer, error) {
	t, err := n.r.vector(tensorName(i, "graph"), "U8")
	if err != nil {
		return nil, err
	}
	text := clone[byte](t)
	if err := n.r.compare(t, crc32.ChecksumIEEE(text)); err != nil {
		return nil, err
	}
	var g steps.Graph
	if err := json.Unmarshal(text, &g); err != nil {
		return nil, damaged("layer %d: %w", i+1, err)
	}
	stack.In, stack.Out = g.StackShape()
	l, err := g.Layer(n.r.Layers[i].In, n.r.Layers[i].Out, stack)
	if err != nil {
		return nil, damaged("layer %d: %w", i+1, err)
	}
	return l, nil
}

// WriteNetwork streams so many valid, fused layers into a file, with any names.
func WriteNetwork(out io.WriterAt, count int, layers iter.Seq2[*sparse.Layer, error], names steps.Names) error {
	text, _ := json.Marshal(names) // which can't fail
	// The names are JSON within JSON, so each of their bytes may be escaped.
	w := newWriter(out, count*len(layerParts), 2*len(text))
	if w.Names = names; names.Any() {
		w.version = steps.WithScalesAndClasses
	}
	for l, err := range layers {
		if err != nil {
			return err
		}
		info := layerInfo{In: l.In, Out: l.Out, Steps: steps.Of(l), Scaled: len(l.Scale) > 0, Graph: l.IsGraph()}
		l, graph, err := steps.Flatten(l)
		if err != nil {
			return fmt.Errorf("layer %d: %w", len(w.Layers)+1, err)
		}
		i, dtype := len(w.Layers), narrowest(l.Weight)
		w.vector(tensorName(i, "start"), "I64", len(l.Start))(raw.Bytes(l.Start))
		w.vector(tensorName(i, "bias"), double, len(l.Bias))(raw.Bytes(l.Bias))
		w.vector(tensorName(i, "weight"), dtype, len(l.Weight))(encode(l.Weight, dtype))
		w.vector(tensorName(i, "source"), "I32", len(l.Source))(raw.Bytes(l.Source))
		if info.Graph {
			text, _ := json.Marshal(graph) // whose numbers are finite
			w.vector(tensorName(i, "graph"), "U8", len(text))(text)
			w.version = steps.WithScalesAndClasses
		}
		if info.Scaled {
			w.vector(tensorName(i, "scale"), double, len(l.Scale))(raw.Bytes(l.Scale))
			w.vector(tensorName(i, "shift"), double, len(l.Shift))(raw.Bytes(l.Shift))
			w.version = steps.WithScalesAndClasses
		}
		if w.err != nil {
			return w.err
		}
		w.version = max(w.version, info.Format())
		w.Layers = append(w.Layers, info)
	}
	return w.finish(networkKind)
}
