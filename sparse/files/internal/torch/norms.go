package torch

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/millrace-hpc/millrace/internal/fileio/layername"
)

var digits = regexp.MustCompile(`\d+`)

// withNorms puts batch norms among layers that are in order. A norm follows the layer before
// it in its nn.Sequential, or else the one with its numbers, as bn2 does fc2, or else
// the only one of its width. If all is false, those with no place are left out.
func withNorms(layers, norms []*module, all bool) ([]*module, error) {
	const most = 1 << 22
	if len(layers)*len(norms) > most {
		return nil, fmt.Errorf("%d layers and %d batch norms are too many to match; list their names in Options.Order", len(layers), len(norms))
	}
	after := map[*module][]*module{} // under nil, those that come first
	for _, norm := range norms {
		if layer, placed := placeNorm(layers, norm, all); placed {
			after[layer] = append(after[layer], norm)
		} else if all {
			return nil, fmt.Errorf("neither its name nor its shape settles where the batch norm %.100q belongs; list it among the layers in Options.Order", norm.name)
		} else if at := slices.IndexFunc(layers, func(l *module) bool { return couldFollow(norm, l) }); at >= 0 {
			layers[at].leftOut = norm.name
		}
	}
	stack := after[nil]
	for _, l := range layers {
		stack = append(append(stack, l), after[l]...)
	}
	return stack, checkChain(stack)
}

// placeNorm returns the layer that a norm follows, or nil if it comes first. It goes by shape alone only if it may guess.
func placeNorm(layers []*module, norm *module, guess bool) (_ *module, placed bool) {
	series := layername.Series(norm.name)
	for i, l := range slices.Backward(layers) {
		if layername.Series(l.name) != series {
			continue
		}
		if layername.Compare(l.name, norm.name) < 0 {
			return l, l.out == norm.in && (guess || i+1 < len(layers) && layername.Compare(norm.name, layers[i+1].name) < 0 || follows(norm, l))
		}
		if i == 0 {
			return nil, guess
		}
		if layername.Series(layers[i-1].name) != series {
			return layers[i-1], guess
		}
	}

	numbers := digits.FindAllString(norm.name, -1)
	fitting := slices.DeleteFunc(slices.Clone(layers), func(l *module) bool { return l.out != norm.in })
	matching := slices.DeleteFunc(slices.Clone(fitting), func(l *module) bool {
		return numbers == nil || !slices.Equal(digits.FindAllString(l.name, -1), numbers)
	})
	if len(matching) > 1 || !guess {
		matching = slices.DeleteFunc(matching, func(l *module) bool { return parentOf(l) != parentOf(norm) })
	}
	switch first := layers[0].in == norm.in; {
	case len(matching) == 1:
		return matching[0], true
	case len(fitting) == 1 && !first:
		return fitting[0], guess
	default:
		return nil, guess && first && len(fitting) == 0
	}
}

// follows reports whether a norm comes straight after a layer in an nn.Sequential.
func follows(norm, layer *module) bool {
	parent, number := layer.place()
	normParent, normNumber := norm.place()
	return number >= 0 && normParent == parent && normNumber == number+1
}

// couldFollow reports whether a norm that no number places has a layer's parent and width.
func couldFollow(norm, layer *module) bool {
	return !digits.MatchString(strings.TrimPrefix(norm.name, parentOf(norm))) && parentOf(norm) == parentOf(layer) && norm.in == layer.out
}

func parentOf(m *module) string { return m.name[:strings.LastIndexByte(m.name, '.')+1] }
