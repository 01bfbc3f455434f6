package files

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"reflect"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/millrace-hpc/millrace/internal/fileio/layername"
	"github.com/millrace-hpc/millrace/internal/fileio/matrix"
	"github.com/millrace-hpc/millrace/internal/fileio/steps"
	"github.com/millrace-hpc/millrace/sparse"
)

const (
	manifestName = layername.Manifest
	maxManifest  = 256 << 20 // room for a bias for each of 10 million neurons
)

// A manifest says what the layer files beside it cannot.
type manifest struct {
	Format int         `json:"format"`
	Layers []layerInfo `json:"layers"`
}

// A layerInfo is what is known of a layer besides its edges. In a manifest,
// only the shape and the bias are required.
type layerInfo struct {
	In    int  `json:"in"`
	Out   int  `json:"out"`
	Edges *int `json:"edges"`
	Bias  bias `json:"bias"`
	steps.Steps
	Scale bias `json:"scale,omitempty"`
	Shift bias `json:"shift,omitempty"`
	// Graph, if not nil, says that the layer's file and its bias hold the stack of these operations.
	Graph steps.Graph `json:"graph,omitempty"`
	// Names are those of the layer's outputs and inputs.
	steps.Names
}

// Format returns the earliest format that can hold the layer.
func (l *layerInfo) Format() int {
	if l.Scale != nil || l.Shift != nil || l.Graph != nil || l.Any() {
		return steps.WithScalesAndClasses
	}
	return l.Steps.Format()
}

// storedShape returns the shape of the matrix in the layer's file.
func (l *layerInfo) storedShape() (in, out int) {
	if l.Graph != nil {
		return l.Graph.StackShape()
	}
	return l.In, l.Out
}

// layer returns the layer, given its stored edges and bias.
func (l *layerInfo) layer(to *sparse.Layer) (_ *sparse.Layer, err error) {
	if l.Graph != nil {
		if to, err = l.Graph.Layer(l.In, l.Out, to); err != nil {
			return nil, err
		}
	}
	if to.Scale, to.Shift = l.Scale, l.Shift; l.Scale == nil && l.Shift == nil && l.Graph == nil {
		return to, l.Apply(to)
	}
	return to, cmp.Or(l.Apply(to), to.Validate())
}

// A bias, like a scale or a shift, is a number or a list of them in JSON, and nil if it is not known.
type bias []float64

func (b bias) MarshalJSON() ([]byte, error) {
	if len(b) == 1 {
		return json.Marshal(b[0])
	}
	return json.Marshal([]float64(b))
}

func (b *bias) UnmarshalJSON(text []byte) error {
	if string(text) == "null" {
		return nil
	}
	if bytes.Contains(text, []byte("null")) { // which Go would read as zero
		return errors.New("a bias is null, or a scale or shift is")
	}
	if text[0] != '[' {
		text = fmt.Appendf(nil, "[%s]", text)
	}
	return json.Unmarshal(text, (*[]float64)(b))
}

func readManifest(r io.Reader) ([]layerInfo, error) {
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(r, unicode.BOMOverride(transform.Nop)), maxManifest+1))
	if err != nil {
		return nil, err
	}
	if len(text) > maxManifest {
		return nil, fmt.Errorf("the file is over the limit of %d MiB", maxManifest>>20)
	}

	// The version is read first, since a later one may have other fields.
	var version struct {
		Format int `json:"format"`
	}
	if err := json.Unmarshal(text, &version); err != nil {
		return nil, explainJSON(err, text)
	}
	if version.Format < 1 || version.Format > steps.Newest {
		return nil, fmt.Errorf(`"format" is %d, and this Millrace reads formats 1 to %d`, version.Format, steps.Newest)
	}
	var m manifest
	strict := json.NewDecoder(bytes.NewReader(text))
	strict.DisallowUnknownFields()
	if err := strict.Decode(&m); err != nil {
		return nil, explainJSON(err, text)
	}
	if len(m.Layers) == 0 {
		return nil, errors.New("it lists no layers")
	}
	for i := range m.Layers {
		info := &m.Layers[i]
		info.Activation = strings.ToLower(info.Activation)
		if err := cmp.Or(info.Steps.Check(m.Format), info.check(m.Format)); err != nil {
			return nil, fmt.Errorf("layer %d: %w", i+1, err)
		}
	}
	return m.Layers, nil
}

// explainJSON puts a decoder's error in the file's terms instead of Go's.
func explainJSON(err error, text []byte) error {
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return matrix.Errorf(1+bytes.Count(text[:syntax.Offset], []byte{'\n'}), "%w", err)
	}
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		want := map[reflect.Kind]string{
			reflect.Int: "a whole number with no point", reflect.Float64: "a finite number",
			reflect.String: "text in quotes", reflect.Slice: "a list", reflect.Struct: "an object",
		}
		field := strings.Replace(wrong.Field, "Steps.", "", 1) // an embedded type, which the file knows nothing of
		return fmt.Errorf("%s must be %s, but is a JSON %s", cmp.Or(field, "the file"), want[wrong.Type.Kind()], wrong.Value)
	}
	return err
}

func (l *layerInfo) check(format int) error {
	in, out := l.storedShape()
	switch {
	case l.Format() > format:
		return fmt.Errorf("format %d has no scale, shift, graph, features or classes; this layer needs format %d", format, l.Format())
	case len(l.Bias) > 1 && len(l.Bias) != out:
		return fmt.Errorf("%d output neurons have %d biases", out, len(l.Bias))
	case l.Cap != nil && *l.Cap <= 0:
		return fmt.Errorf("cap %v is not positive; null is no cap", *l.Cap)
	}
	return cmp.Or(checkLayerShape(l.In, l.Out), checkLayerShape(in, out), l.Names.Check(l.In, l.Out))
}

func checkLayerShape(in, out int) error {
	if min(in, out) < 1 || max(in, out) > sparse.MaxWidth {
		return fmt.Errorf("a layer of %d × %d is outside the limit of 1..%d a side", in, out, sparse.MaxWidth)
	}
	return nil
}

// infoOf describes a layer that [steps.Flatten] has turned into stored and graph.
func infoOf(l, stored *sparse.Layer, graph steps.Graph) layerInfo {
	info := layerInfo{In: l.In, Out: l.Out, Edges: new(0), Bias: stored.Bias, Steps: steps.Of(l), Scale: l.Scale, Shift: l.Shift, Graph: graph}
	for _, weight := range stored.Weight {
		if weight != 0 {
			*info.Edges++
		}
	}
	if len(stored.Bias) == 0 {
		info.Bias = bias{0}
	}
	return info
}

// encodeManifest gives each layer a line, in the earliest format that can hold them all.
func encodeManifest(layers []layerInfo) ([]byte, error) {
	lines, format := make([][]byte, len(layers)), 1
	for i, info := range layers {
		format = max(format, info.Format())
		var err error
		if lines[i], err = json.Marshal(info); err != nil {
			return nil, err
		}
	}
	return fmt.Appendf(nil, "{\"format\":%d,\"layers\":[\n%s\n]}\n", format, bytes.Join(lines, []byte(",\n"))), nil
}

func (f *layerFiles) classes(layers int) []string { return f.infos[layers-1].Classes }

func (f *layerFiles) features() matrix.Features { return f.infos[0].Features }
