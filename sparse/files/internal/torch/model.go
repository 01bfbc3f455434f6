package torch

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/millrace-hpc/millrace/sparse/files/internal/chain"
	"github.com/millrace-hpc/millrace/sparse/files/internal/number"
	"github.com/millrace-hpc/millrace/sparse/files/internal/safetensors"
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
}

// A Part names the modules that make a layer.
type Part struct {
	Linear  string
	HasBias bool
	// Before and After are the batch norms that are folded into its product.
	Before, After []string
}

// Find returns the layers among some tensors: those that order names, if it names any,
// and otherwise all, in the order that their numbers and shapes force. Weights are
// [out, in], unless they are transposed. It reads the vectors, and none of the weights.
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

	model := &Model{Chain: chain.New(stack[0].in), LeftOut: len(all) - len(stack)}
	activated := activationsAfter(stack, all)
	var before []string // norms that wait for a product
	for i, m := range stack {
		switch {
		case !m.isNorm():
			model.Parts, before = append(model.Parts, Part{Linear: m.name, HasBias: m.bias.values() != nil, Before: before}), nil
			err = m.multiply(model.Chain, transposed)
		case i == 0 || before != nil || activated[i-1]:
			before, err = append(before, m.name), m.normalise(model.Chain)
		default:
			last := &model.Parts[len(model.Parts)-1]
			last.After, err = append(last.After, m.name), m.normalise(model.Chain)
		}
		if err == nil && activated[i] {
			err = model.Activate("relu")
		}
		if err != nil {
			return nil, err
		}
	}
	return model, nil
}

func (m *module) multiply(c *chain.Chain, transposed bool) (err error) {
	w := chain.Weights{ByInput: transposed, Row: m.weight.read}
	if t := m.weight.values(); m.weight.mask == nil && t.Type() == number.Float32 {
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
	scale, shift, err := chain.BatchNorm(weight, bias, mean, variance, Epsilon)
	if err != nil {
		return fmt.Errorf("batch norm %.100q: %w", m.name, err)
	}
	c.Affine(scale, shift)
	return nil
}

// place returns a module's parent and its number there, which is -1 if it has a name instead.
func (m *module) place() (parent string, number int) {
	at := strings.LastIndexByte(m.name, '.') + 1
	number, err := strconv.Atoi(m.name[at:])
	if err != nil {
		return "", -1
	}
	return m.name[:at], number
}

// activationsAfter says of each module of a stack whether an activation follows it.
// There is one between each two linear layers, after any batch norm.
//
// An nn.Sequential says more, since its activations have numbers too: one can lie
// only in a gap. A list with no gaps at all has its activations in forward.
func activationsAfter(stack, all []*module) []bool {
	gapped, last := map[string]bool{}, map[string]int{}
	for _, m := range all {
		if parent, number := m.place(); number >= 0 {
			previous, seen := last[parent]
			gapped[parent], last[parent] = gapped[parent] || seen && number > previous+1, number
		}
	}
	distance := func(i int) int { // from module i to the next, or 0 if their numbers don't say
		parent, number := stack[i].place()
		if nextParent, next := stack[i+1].place(); number >= 0 && next > number && nextParent == parent && gapped[parent] {
			return next - number
		}
		return 0
	}

	activated := make([]bool, len(stack))
	for i, m := range stack {
		norms := slices.IndexFunc(stack[i+1:], func(m *module) bool { return !m.isNorm() })
		if m.isNorm() || norms < 0 {
			continue
		}
		for at := i; at <= i+norms; at++ {
			if d := distance(at); d > 1 || d == 0 && at == i+norms {
				activated[at] = true
				break
			}
		}
	}
	return activated
}
