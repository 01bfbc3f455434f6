// Package torch finds a stack of linear layers and batch norms in the tensors of
// a PyTorch state_dict. Every tensor must have a place in it, unless an order
// picks a part of the model.
package torch

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/millrace-hpc/millrace/internal/fileio/layername"
	"github.com/millrace-hpc/millrace/internal/fileio/matrix"
	"github.com/millrace-hpc/millrace/internal/fileio/number"
	"github.com/millrace-hpc/millrace/internal/fileio/safetensors"
	"github.com/millrace-hpc/millrace/sparse"
)

// A module is an nn.Linear or an nn.BatchNorm1d, unless it has a fault.
type module struct {
	name    string // such as "fc1" or "layers.2"
	in, out int
	// fault says why it can't be run, which matters only if it is part of the stack.
	fault error

	weight, bias, mean, variance parameter
	sparse                       csr // takes the place of weight

	listed     bool   // in the given order
	activation string // that follows it, or empty
	unnamed    bool   // that activation is a guess
	unplaced   bool   // it is a norm that could as well lie on the other side of an activation
	leftOut    string // a norm that the order omits, and that could follow this layer
}

// A parameter is one tensor, or the two that pruning leaves.
type parameter struct{ plain, orig, mask *safetensors.Tensor }

var tensorName = regexp.MustCompile(`^(?:(.*?)\.)??(` +
	`parametrizations\.weight\.(?:original|0\.mask)|(?:weight|bias)(?:_orig|_mask)?|weight\.(?:crow_indices|col_indices|values|size)|mask|running_(?:mean|var)|num_batches_tracked)$`)

// modulesOf groups tensors by their modules, in the order of their names.
func modulesOf(tensors map[string]*safetensors.Tensor, transposed bool) []*module {
	byName := map[string]*module{}
	for _, name := range slices.SortedFunc(maps.Keys(tensors), layername.Compare) {
		t, owner, role := tensors[name], name, ""
		if parts := tensorName.FindStringSubmatch(name); parts != nil {
			owner, role = cmp.Or(parts[1], "weight"), parts[2] // a bare nn.Linear has no name
		} else if at := strings.Index(name, ".parametrizations."); at > 0 {
			owner = name[:at]
		} else if at := strings.LastIndexByte(name, '.'); at > 0 {
			owner = name[:at]
		}
		if byName[owner] == nil {
			byName[owner] = &module{name: owner}
		}
		m := byName[owner]
		m.fault = cmp.Or(m.fault, m.take(t, role))
	}
	modules := slices.SortedFunc(maps.Values(byName), func(a, b *module) int { return layername.Compare(a.name, b.name) })
	for _, m := range modules {
		if m.fault == nil {
			m.fault = m.check(transposed)
		}
	}
	return modules
}

const onlyLinear = "; a state_dict can be run only as linear layers and batch norms, so export the model as ONNX, or pick a part of it with Options.Order"

func (m *module) take(t *safetensors.Tensor, role string) error {
	slot := map[string]**safetensors.Tensor{
		"weight": &m.weight.plain, "weight_orig": &m.weight.orig, "weight_mask": &m.weight.mask, "mask": &m.weight.mask,
		"parametrizations.weight.original": &m.weight.orig, "parametrizations.weight.0.mask": &m.weight.mask,
		"weight.crow_indices": &m.sparse.crowIndices, "weight.col_indices": &m.sparse.colIndices, "weight.values": &m.sparse.values, "weight.size": &m.sparse.size,
		"bias": &m.bias.plain, "bias_orig": &m.bias.orig, "bias_mask": &m.bias.mask,
		"running_mean": &m.mean.plain, "running_var": &m.variance.plain, "num_batches_tracked": new(*safetensors.Tensor),
	}[role]
	switch {
	case slot == nil:
		return refuse(t, "is not the weight or bias of a linear layer"+onlyLinear)
	case *slot != nil:
		return refuse(t, fmt.Sprintf("has the same place as %.100q", (*slot).Name))
	}
	*slot = t
	return nil
}

func refuse(t *safetensors.Tensor, why string) error {
	return fmt.Errorf("tensor %.100q of shape %v %s", t.Name, t.Shape, why)
}

// values returns the tensor that holds the numbers, or nil if there is none.
func (p parameter) values() *safetensors.Tensor { return cmp.Or(p.plain, p.orig) }

func (p parameter) check() error {
	switch t := p.values(); {
	case p.plain != nil && p.orig != nil:
		return refuse(p.orig, fmt.Sprintf("stands beside %.100q, and only one can be meant", p.plain.Name))
	case p.orig != nil && p.mask == nil && strings.HasSuffix(p.orig.Name, "original"):
		return refuse(p.orig, "is a parametrization, whose mask is not saved; call squash_mask() on the sparsifier, or remove_parametrizations(), before saving")
	case p.orig != nil && p.mask == nil:
		return refuse(p.orig, "has no _mask beside it")
	case t == nil && p.mask != nil:
		return refuse(p.mask, "has nothing beside it to mask")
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

func (m *module) isNorm() bool { return m.mean.plain != nil || m.variance.plain != nil }

// check sets the module's shape, if its tensors are those of a layer or a batch norm.
func (m *module) check(transposed bool) error {
	if err := cmp.Or(m.weight.check(), m.bias.check(), m.mean.check(), m.variance.check()); err != nil {
		return err
	}
	weight, bias := m.weight.values(), m.bias.values()
	if part := m.sparse.any(); part != nil {
		if weight != nil || m.isNorm() {
			return refuse(part, "is part of a sparse weight, and its module is a norm or has another weight")
		}
		shape, err := m.sparse.shape()
		if err != nil {
			return err
		}
		weight = &safetensors.Tensor{Name: part.Name, Shape: shape}
	}
	switch {
	case m.isNorm():
		return m.checkNorm()
	case weight == nil && bias == nil:
		return fmt.Errorf("module %.100q has no weight%s", m.name, onlyLinear)
	case weight == nil:
		return refuse(bias, "has no weight beside it"+onlyLinear)
	case len(weight.Shape) < 2:
		return refuse(weight, "is not a matrix, and may belong to a LayerNorm or a PReLU"+onlyLinear)
	case len(weight.Shape) > 2:
		return refuse(weight, "is not a matrix, and may belong to a convolution"+onlyLinear)
	case slices.Min(weight.Shape) < 1 || slices.Max(weight.Shape) > sparse.MaxWidth:
		return refuse(weight, fmt.Sprintf("is outside the limit of 1..%d a side", sparse.MaxWidth))
	}
	m.out, m.in = weight.Shape[0], weight.Shape[1]
	if transposed {
		m.in, m.out = m.out, m.in
	}
	if bias != nil && !slices.Equal(bias.Shape, []int{m.out}) {
		return refuse(bias, fmt.Sprintf("does not fit the %d outputs of %.100q, of shape %v; weights are [out, in], or [in, out] with Options.Transpose",
			m.out, weight.Name, weight.Shape))
	}
	return nil
}

func (m *module) checkNorm() error {
	mean := cmp.Or(m.mean.plain, m.variance.plain)
	if m.mean.plain == nil || m.variance.plain == nil {
		return refuse(mean, "belongs to a batch norm that lacks its running_mean or running_var")
	}
	for _, t := range []*safetensors.Tensor{mean, m.variance.plain, m.weight.values(), m.bias.values()} {
		if t != nil && (len(t.Shape) != 1 || t.Shape[0] < 1 || !slices.Equal(t.Shape, mean.Shape)) {
			return refuse(t, "is not a vector as long as the others of its batch norm")
		}
	}
	m.in, m.out = mean.Shape[0], mean.Shape[0]
	return nil
}

// vector reads a parameter of n values, which are all otherwise if there is none.
func (p parameter) vector(n int, otherwise float64) ([]float64, error) {
	values := slices.Repeat([]float64{otherwise}, n)
	if p.values() == nil {
		return values, nil
	}
	return values, p.read(values, 0)
}

// read fills dst with a row of the parameter, masked.
func (p parameter) read(dst []float64, row int) error {
	decode := func(t *safetensors.Tensor, dst []float64) { t.Type().Decode(dst, t.Data[row*len(dst)*t.Type().Size:]) }
	decode(p.values(), dst)
	if p.mask != nil {
		mask := make([]float64, len(dst))
		decode(p.mask, mask)
		for j := range dst {
			dst[j] *= mask[j]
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
