package torch

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/millrace-hpc/millrace/internal/fileio/number"
	"github.com/millrace-hpc/millrace/internal/fileio/safetensors"
	"github.com/millrace-hpc/millrace/sparse/files/internal/chain"
)

// Epsilon is that of every batch norm: PyTorch's default, since a state_dict has none.
const Epsilon = 1e-5

// A Model is what a state_dict is taken to compute.
type Model struct {
	*chain.Chain
	// Parts has an entry for each layer.
	Parts []Part
	// LeftOut counts the modules that an order did not pick.
	LeftOut int
	// Order names the modules and activations, first to last, as they could be given to [Find].
	Order []string
}

// A Part names the modules that make a layer.
type Part struct {
	// Linear is empty for a layer that is only batch norms or an activation.
	Linear  string
	HasBias bool
	// Before and After are the batch norms that go with its product.
	Before, After []string
	// Unnamed says that the model has an activation here, and that nothing says which. The layer has a ReLU.
	Unnamed bool
	// Unplaced is a batch norm that could as well lie on the other side of an activation, or empty.
	Unplaced string
}

// Find returns the layers among some tensors: those that order names, if it names any,
// and otherwise all, in the order that their numbers and shapes force. The order may also
// name activations. Weights are [out, in], unless they are transposed. It reads the
// vectors, and of the weights only those that are sparse.
func Find(tensors map[string]*safetensors.Tensor, order []string, transposed bool) (*Model, error) {
	all := modulesOf(tensors, transposed)
	if len(all) == 0 {
		return nil, errors.New("the file holds no tensors")
	}
	var stack []*module
	var err error
	if len(order) > 0 {
		stack, err = givenOrder(all, order)
	} else {
		stack, err = forcedOrder(all)
	}
	if err != nil {
		return nil, err
	}
	placeActivations(stack, all)

	model := &Model{Chain: chain.New(stack[0].in), LeftOut: len(all) - len(stack)}
	for _, m := range stack {
		if err := model.add(m, transposed); err != nil {
			return nil, err
		}
	}
	return model, nil
}

// add appends a module, and any activation that follows it.
func (model *Model) add(m *module, transposed bool) (err error) {
	if m.isNorm() {
		err = m.normalise(model.Chain)
	} else {
		err = m.multiply(model.Chain, transposed)
	}
	if err != nil {
		return err
	}
	if len(model.Parts) < model.Len() {
		model.Parts = append(model.Parts, Part{})
	}
	part := &model.Parts[len(model.Parts)-1]
	switch {
	case !m.isNorm():
		part.Linear, part.HasBias = m.name, m.bias.values() != nil
	case part.Linear == "":
		part.Before = append(part.Before, m.name)
	default:
		part.After = append(part.After, m.name)
	}
	part.Unplaced, part.Unnamed = cmp.Or(part.Unplaced, m.leftOut), m.unnamed
	if m.unplaced {
		part.Unplaced = cmp.Or(part.Unplaced, m.name)
	}
	if model.Order = append(model.Order, m.name); m.activation == "" {
		return nil
	}
	if model.Order = append(model.Order, m.activation); m.activation == none {
		return nil
	}
	return model.Activate(m.activation)
}

func (m *module) multiply(c *chain.Chain, transposed bool) (err error) {
	w := chain.Weights{ByInput: transposed, Row: m.weight.read}
	if m.sparse.any() != nil {
		if err := m.sparse.checkEntries(); err != nil {
			return err
		}
		w.Entries = m.sparse.entries
	} else if t := m.weight.values(); m.weight.mask == nil && t.Type() == number.Float32 {
		w.Float32s = t.Data
	}
	if m.bias.values() != nil {
		w.Bias, err = m.bias.vector(m.out, 0)
	}
	c.Multiply(m.out, w)
	return err
}

func (m *module) normalise(c *chain.Chain) error {
	weight, err1 := m.weight.vector(m.out, 1)
	bias, err2 := m.bias.vector(m.out, 0)
	mean, err3 := m.mean.vector(m.out, 0)
	variance, err4 := m.variance.vector(m.out, 0)
	if err := cmp.Or(err1, err2, err3, err4); err != nil {
		return err
	}
	scale, err := chain.NormScale(weight, variance, Epsilon)
	if err != nil {
		return fmt.Errorf("batch norm %.100q: %w", m.name, err)
	}
	c.BatchNorm(mean, scale, bias)
	return nil
}
