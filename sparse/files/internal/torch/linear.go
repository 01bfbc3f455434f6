// Package torch finds a stack of linear layers in the tensors of a PyTorch
// state_dict. Every tensor must have a place in it.
package torch

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/millrace-hpc/millrace/sparse"
	"github.com/millrace-hpc/millrace/sparse/files/internal/matrix"
	"github.com/millrace-hpc/millrace/sparse/files/internal/number"
	"github.com/millrace-hpc/millrace/sparse/files/internal/safetensors"
)

// A Linear is an nn.Linear.
type Linear struct {
	// Name is the module's, such as "fc1" or "layers.2".
	Name    string
	In, Out int

	weight, bias parameter
	transposed   bool
}

// A parameter is one tensor, or the two that torch.nn.utils.prune leaves.
type parameter struct{ plain, orig, mask *safetensors.Tensor }

var parameterName = regexp.MustCompile(`^(?:(.*)\.)?(weight|bias)(_orig|_mask)?$`)

// Find returns the layers of a file in order: that of the names in order if
// there are any, and otherwise the one that their numbers and shapes force.
// Weights are [out, in], unless they are transposed.
func Find(f *safetensors.File, order []string, transposed bool) ([]*Linear, error) {
	byName := map[string]*Linear{}
	var layers []*Linear
	for _, name := range slices.SortedFunc(maps.Keys(f.Tensors), compareNames) {
		t, parts := f.Tensors[name], parameterName.FindStringSubmatch(name)
		if parts == nil {
			return nil, refuse(t, describeOther(name))
		}
		module := cmp.Or(parts[1], "weight") // a bare nn.Linear has no name
		if byName[module] == nil {
			byName[module] = &Linear{Name: module, transposed: transposed}
			layers = append(layers, byName[module])
		}
		p := &byName[module].weight
		if parts[2] == "bias" {
			p = &byName[module].bias
		}
		slot := map[string]**safetensors.Tensor{"": &p.plain, "_orig": &p.orig, "_mask": &p.mask}[parts[3]]
		if *slot != nil {
			return nil, refuse(t, fmt.Sprintf("has the same place as %.100q", (*slot).Name))
		}
		*slot = t
	}
	if len(layers) == 0 {
		return nil, errors.New("the file holds no tensors")
	}
	for _, l := range layers {
		if err := l.check(); err != nil {
			return nil, err
		}
	}
	if len(order) > 0 {
		return givenOrder(layers, order)
	}
	return forcedOrder(layers)
}

func refuse(t *safetensors.Tensor, why string) error {
	return fmt.Errorf("tensor %.100q of shape %v %s", t.Name, t.Shape, why)
}

const onlyLinear = "; only a stack of linear layers can be run"

// describeOther says what a tensor is that is neither a weight nor a bias.
func describeOther(name string) string {
	switch {
	case strings.Contains(name, "parametrizations."):
		return "is a parametrization, whose mask is not saved; call squash_mask() on the sparsifier, or remove_parametrizations(), before saving"
	case strings.Contains(name, "running_"), strings.HasSuffix(name, "num_batches_tracked"):
		return "belongs to a batch norm" + onlyLinear
	}
	return "is not the weight or bias of a linear layer" + onlyLinear
}

// values returns the tensor that holds the numbers, or nil if there is none.
func (p parameter) values() *safetensors.Tensor { return cmp.Or(p.plain, p.orig) }

func (p parameter) check() error {
	switch t := p.values(); {
	case p.plain != nil && p.orig != nil:
		return refuse(p.orig, fmt.Sprintf("stands beside %.100q, and only one can be meant", p.plain.Name))
	case p.orig != nil && p.mask == nil:
		return refuse(p.orig, "has no _mask beside it")
	case p.orig == nil && p.mask != nil:
		return refuse(p.mask, "has no _orig beside it")
	case t == nil:
	case t.Type().Kind != number.Float && t.Type().Kind != number.Brain:
		return refuse(t, fmt.Sprintf("has type %.20q, and must be F16, BF16, F32 or F64", t.Dtype))
	case p.mask != nil && !p.mask.Type().Known():
		return refuse(p.mask, fmt.Sprintf("has type %.20q, which cannot be read", p.mask.Dtype))
	case p.mask != nil && !slices.Equal(p.mask.Shape, t.Shape):
		return refuse(p.mask, fmt.Sprintf("masks a tensor of shape %v", t.Shape))
	}
	return nil
}

// check sets the layer's shape, if its tensors are those of an nn.Linear.
func (l *Linear) check() error {
	if err := cmp.Or(l.weight.check(), l.bias.check()); err != nil {
		return err
	}
	weight, bias := l.weight.values(), l.bias.values()
	switch {
	case weight == nil:
		return refuse(bias, "has no weight beside it"+onlyLinear)
	case len(weight.Shape) < 2:
		return refuse(weight, "is not a matrix, and may belong to a norm or a PReLU"+onlyLinear)
	case len(weight.Shape) > 2:
		return refuse(weight, "is not a matrix, and may belong to a convolution"+onlyLinear)
	case slices.Min(weight.Shape) < 1 || slices.Max(weight.Shape) > sparse.MaxWidth:
		return refuse(weight, fmt.Sprintf("is outside the limit of 1..%d a side", sparse.MaxWidth))
	}
	l.Out, l.In = weight.Shape[0], weight.Shape[1]
	if l.transposed {
		l.In, l.Out = l.Out, l.In
	}
	if bias != nil && !slices.Equal(bias.Shape, []int{l.Out}) {
		return refuse(bias, fmt.Sprintf("does not fit the %d outputs of %.100q, of shape %v; weights are [out, in], or [in, out] with --transpose",
			l.Out, weight.Name, weight.Shape))
	}
	return nil
}

// HasBias reports whether the layer has a bias.
func (l *Linear) HasBias() bool { return l.bias.values() != nil }

// Layer returns the non-zero weights and the bias, with a ReLU and no cap.
func (l *Linear) Layer() (*sparse.Layer, error) {
	edges := matrix.Collector[float64]{ByColumn: l.transposed}
	shape := l.weight.values().Shape
	row, scratch := make([]float64, shape[1]), make([]float64, shape[1])
	chunk := new(matrix.Chunk[float64])
	for i := range shape[0] {
		if err := l.weight.read(row, scratch, i); err != nil {
			return nil, err
		}
		for j, x := range row {
			if x != 0 {
				chunk.Append(int32(i), int32(j), x)
			}
		}
		if len(chunk.Value) > 1<<14 || i == shape[0]-1 {
			if err := edges.Add(chunk); err != nil {
				return nil, err
			}
			chunk = new(matrix.Chunk[float64])
		}
	}
	lists, err := edges.Compress(0, l.Out)
	if err != nil {
		return nil, err
	}

	layer := &sparse.Layer{In: l.In, Out: l.Out, Start: lists.Start, Source: lists.Index, Weight: lists.Value}
	if l.HasBias() {
		layer.Bias = make([]float64, l.Out)
		err = l.bias.read(layer.Bias, make([]float64, l.Out), 0)
	}
	return layer, err
}

// read fills dst with a row of the parameter, masked. scratch is as long as dst.
func (p parameter) read(dst, scratch []float64, row int) error {
	decode := func(t *safetensors.Tensor, dst []float64) { t.Type().Decode(dst, t.Data[row*len(dst)*t.Type().Size:]) }
	decode(p.values(), dst)
	if p.mask != nil {
		decode(p.mask, scratch)
		for j := range dst {
			dst[j] *= scratch[j]
		}
	}
	for j, x := range dst {
		if !matrix.Finite(x) {
			at := []int{row, j}[2-len(p.values().Shape):]
			return fmt.Errorf("element %v of tensor %.100q %s", at, p.values().Name, matrix.NotFinite(x))
		}
	}
	return nil
}
