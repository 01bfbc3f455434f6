package torch

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

var digits = regexp.MustCompile(`\d+`)

// compareNames orders names by their text and numbers, with 2 before 10.
func compareNames(a, b string) int {
	for i := range min(len(a), len(b)) {
		if a[i] != b[i] {
			// Of two numbers that begin alike, the one that goes on longer is greater.
			return cmp.Or(cmp.Compare(leadingDigits(a[i:]), leadingDigits(b[i:])), cmp.Compare(a[i], b[i]))
		}
	}
	return cmp.Compare(len(a), len(b))
}

func leadingDigits(s string) int { return len(s) - len(strings.TrimLeft(s, "0123456789")) }

func givenOrder(layers []*Linear, names []string) ([]*Linear, error) {
	left := map[string]*Linear{}
	for _, l := range layers {
		left[l.Name] = l
	}
	var stack []*Linear
	for _, name := range names {
		l := cmp.Or(left[name], left[strings.TrimSuffix(name, ".weight")])
		if l == nil {
			return nil, fmt.Errorf("--order names %.100q, which is no layer, or names it twice; the layers are %s", name, list(layers))
		}
		delete(left, l.Name)
		stack = append(stack, l)
	}
	if missing := slices.DeleteFunc(layers, func(l *Linear) bool { return left[l.Name] == nil }); len(missing) > 0 {
		return nil, fmt.Errorf("--order leaves out %s; name every layer, and use --layers to run only the first", list(missing))
	}
	return stack, checkChain(stack)
}

func checkChain(stack []*Linear) error {
	for i := 1; i < len(stack); i++ {
		if a, b := stack[i-1], stack[i]; a.Out != b.In {
			return fmt.Errorf("layer %.100q gives %d neurons, but the next, %.100q, takes %d; see --order and --transpose", a.Name, a.Out, b.Name, b.In)
		}
	}
	return nil
}

// forcedOrder returns the only stack whose sizes chain, and in which layers
// whose names differ only in their numbers keep the order of those numbers.
func forcedOrder(layers []*Linear) ([]*Linear, error) {
	slices.SortFunc(layers, func(a, b *Linear) int { return compareNames(a.Name, b.Name) })
	s := search{layers: len(layers), budget: 1<<22 + len(layers)}
	families := map[string]int{}
	for _, l := range layers {
		family := digits.ReplaceAllString(l.Name, "0")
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
		return nil, fmt.Errorf("neither names nor shapes settle the order of the layers %s; list their names with --order a,b,c", list(layers))
	case len(s.found) == 0:
		return nil, fmt.Errorf("the sizes of the layers %s do not chain into one stack; see --order and --transpose", list(layers))
	}
	return s.found[0], nil
}

// A search tries the ways to merge queues of layers, until it has found two.
type search struct {
	queues [][]*Linear
	layers int
	found  [][]*Linear
	budget int // steps left, since a file could make the search exponential
}

func (s *search) extend(stack []*Linear) {
	if len(stack) == s.layers {
		s.found = append(s.found, slices.Clone(stack))
		return
	}
	for i, queue := range s.queues {
		if s.budget--; s.budget < 0 || len(s.found) > 1 {
			return
		}
		if len(queue) > 0 && (len(stack) == 0 || stack[len(stack)-1].Out == queue[0].In) {
			s.queues[i] = queue[1:]
			s.extend(append(stack, queue[0]))
			s.queues[i] = queue
		}
	}
}

func list(layers []*Linear) string {
	const most = 12
	var items []string
	for _, l := range layers[:min(len(layers), most)] {
		items = append(items, fmt.Sprintf("%.100q (%d → %d)", l.Name, l.In, l.Out))
	}
	if len(layers) > most {
		items = append(items, fmt.Sprintf("and %d more", len(layers)-most))
	}
	return strings.Join(items, ", ")
}
