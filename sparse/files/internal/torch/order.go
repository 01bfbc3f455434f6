package torch

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/millrace-hpc/millrace/internal/fileio/layername"
	"github.com/millrace-hpc/millrace/sparse"
)

// givenOrder returns the modules that names lists. The name of one that holds others
// stands for them all, and that of an activation follows the module before it.
// If no batch norm is named, those that clearly belong are taken too.
func givenOrder(all []*module, names []string) ([]*module, error) {
	left := map[string]*module{}
	for _, m := range all {
		left[m.name] = m
	}
	var stack []*module
	for _, name := range names {
		picked := []*module{cmp.Or(left[name], left[strings.TrimSuffix(name, ".weight")])}
		if picked[0] == nil {
			picked = slices.DeleteFunc(slices.Clone(all), func(m *module) bool { return left[m.name] == nil || !strings.HasPrefix(m.name, name+".") })
			if len(picked) == 0 && new(sparse.Layer).SetActivation(name) == nil {
				if len(stack) == 0 || stack[len(stack)-1].activation != "" {
					return nil, fmt.Errorf("Options.Order names the activation %.100q, which must come straight after a module", name)
				}
				stack[len(stack)-1].activation = name
				continue
			}
			if len(picked) == 0 {
				return nil, fmt.Errorf("Options.Order names %.100q, which is no layer, or names it twice; the layers are %s", name, list(all))
			}
			var err error
			if picked, err = forcedOrder(picked); err != nil {
				return nil, err
			}
		}
		for _, m := range picked {
			if m.fault != nil {
				return nil, m.fault
			}
			delete(left, m.name)
			m.listed = len(picked) == 1
		}
		stack = append(stack, picked...)
	}
	if !slices.ContainsFunc(stack, isLinear) {
		return nil, errNoLinear
	}
	if slices.ContainsFunc(stack, (*module).isNorm) {
		return stack, checkChain(stack)
	}
	return withNorms(stack, slices.DeleteFunc(slices.Clone(all), func(m *module) bool { return m.fault != nil || !m.isNorm() }), false)
}

var errNoLinear = errors.New("there are batch norms, but no linear layer")

func isLinear(m *module) bool { return !m.isNorm() }

// forcedOrder puts modules, which are in the order of their names, into the one stack that they can form.
func forcedOrder(all []*module) ([]*module, error) {
	var layers, norms []*module
	for _, m := range all {
		switch {
		case m.fault != nil:
			return nil, m.fault
		case m.isNorm():
			norms = append(norms, m)
		default:
			layers = append(layers, m)
		}
	}
	if len(layers) == 0 {
		return nil, errNoLinear
	}
	layers, err := chained(layers)
	if err != nil {
		return nil, err
	}
	return withNorms(layers, norms, true)
}

const (
	orONNX    = "and if the model has a gate, a skip connection or an embedding, export it as ONNX"
	notAStack = "; if each layer feeds the next, see Options.Order and Options.Transpose, " + orONNX
)

func checkChain(stack []*module) error {
	for i := 1; i < len(stack); i++ {
		if a, b := stack[i-1], stack[i]; a.out != b.in {
			return fmt.Errorf("layer %.100q gives %d neurons, but the next, %.100q, takes %d%s", a.name, a.out, b.name, b.in, notAStack)
		}
	}
	return nil
}

// chained returns the only stack whose sizes chain, and in which layers
// whose names differ only in their numbers keep the order of those numbers.
func chained(layers []*module) ([]*module, error) {
	s := search{layers: len(layers), budget: 1<<22 + len(layers)}
	families := map[string]int{}
	for _, l := range layers {
		family := layername.Series(l.name)
		if _, seen := families[family]; !seen {
			families[family], s.queues = len(s.queues), append(s.queues, nil)
		}
		s.queues[families[family]] = append(s.queues[families[family]], l)
	}
	if len(s.queues) == 1 {
		return layers, checkChain(layers)
	}

	s.extend(nil)
	switch {
	case len(s.found) > 1 || s.budget < 0:
		return nil, fmt.Errorf("neither names nor shapes settle the order of the layers %s; list their names in Options.Order if each feeds the next, %s", list(layers), orONNX)
	case len(s.found) == 0:
		return nil, fmt.Errorf("the sizes of the layers %s do not chain into one stack%s", list(layers), notAStack)
	}
	return s.found[0], nil
}

// A search tries the ways to merge queues of layers, until it has found two.
type search struct {
	queues [][]*module
	layers int
	found  [][]*module
	budget int // steps left, since a file could make the search exponential
}

func (s *search) extend(stack []*module) {
	if len(stack) == s.layers {
		s.found = append(s.found, slices.Clone(stack))
		return
	}
	for i, queue := range s.queues {
		if s.budget--; s.budget < 0 || len(s.found) > 1 {
			return
		}
		if len(queue) > 0 && (len(stack) == 0 || stack[len(stack)-1].out == queue[0].in) {
			s.queues[i] = queue[1:]
			s.extend(append(stack, queue[0]))
			s.queues[i] = queue
		}
	}
}

func list(layers []*module) string {
	const most = 12
	layers = slices.DeleteFunc(slices.Clone(layers), func(m *module) bool { return m.fault != nil })
	var items []string
	for _, l := range layers[:min(len(layers), most)] {
		items = append(items, fmt.Sprintf("%.100q (%d → %d)", l.name, l.in, l.out))
	}
	if len(layers) > most {
		items = append(items, fmt.Sprintf("and %d more", len(layers)-most))
	}
	return strings.Join(items, ", ")
}
