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
	// Classes names the layer's outputs.
	Classes []string `json:"classes,omitempty"`
}

// Format returns the earliest format that can hold the layer.
func (l *layerInfo) Format() int {
	if l.Scale != nil || l.Shift != nil || l.Classes != nil {
		return steps.WithScalesAndClasses
	}
	return l.Steps.Format()
}

// Apply gives a layer its steps. Its shape must have been set.
func (l *layerInfo) Apply(to *sparse.Layer) error {
	if to.Scale, to.Shift = l.Scale, l.Shift; l.Scale == nil && l.Shift == nil {
		return l.Steps.Apply(to)
	}
	return cmp.Or(l.Steps.Apply(to), to.Validate())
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
		if err := cmp.Or(info.Check(m.Format), info.check(m.Format)); err != nil {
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
	switch {
	case l.Format() > format:
		return fmt.Errorf("format %d has no scale, shift or classes; this layer needs format %d", format, l.Format())
	case len(l.Bias) > 1 && len(l.Bias) != l.Out:
		return fmt.Errorf("%d output neurons have %d biases", l.Out, len(l.Bias))
	case l.Cap != nil && *l.Cap <= 0:
		return fmt.Errorf("cap %v is not positive; null is no cap", *l.Cap)
	}
	return cmp.Or(checkLayerShape(l.In, l.Out), steps.CheckClasses(l.Classes, l.Out))
}

func checkLayerShape(in, out int) error {
	if min(in, out) < 1 || max(in, out) > sparse.MaxWidth {
		return fmt.Errorf("a layer of %d × %d is outside the limit of 1..%d a side", in, out, sparse.MaxWidth)
	}
	return nil
}

func infoOf(l *sparse.Layer) layerInfo {
	info := layerInfo{In: l.In, Out: l.Out, Edges: new(0), Bias: l.Bias, Steps: steps.Of(l), Scale: l.Scale, Shift: l.Shift}
	for _, weight := range l.Weight {
		if weight != 0 {
			*info.Edges++
		}
	}
	if len(l.Bias) == 0 {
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
