package dataflow

import (
	"cmp"
	"math"
	"slices"

	"github.com/millrace-hpc/millrace/internal/kernel/arith"
	"github.com/millrace-hpc/millrace/sparse/files/internal/chain"
)

// sorted lists the model's input and the steps from there to this one, each after those that it reads,
// and without constants. It takes the longer branch first, so that few results wait at once.
func (s *Step) sorted() (order []*Step) {
	seen := map[*Step]bool{}
	var visit func(*Step)
	visit = func(s *Step) {
		if seen[s] || s.values != nil {
			return
		}
		seen[s] = true
		for _, in := range slices.SortedStableFunc(slices.Values(s.inputs), func(a, b *Step) int { return cmp.Compare(b.depth, a.depth) }) {
			visit(in)
		}
		order = append(order, s)
	}
	visit(s)
	return order
}

// A stretch is the steps between two cuts. It reads only the step before it, which is from.
type stretch struct {
	from  *Step
	steps []*Step
}

// stretches cuts sorted steps after each one whose result is all that later steps need.
func stretches(order []*Step) (all []stretch) {
	lastRead := map[*Step]int{}
	for i, s := range order {
		for _, in := range s.inputs {
			lastRead[in] = i
		}
	}
	cut, needed := 0, 0 // needed is the last step that reads any before the current one
	for i := 1; i < len(order); i++ {
		if needed = max(needed, lastRead[order[i-1]]); needed <= i {
			all, cut = append(all, stretch{order[cut], order[cut+1 : i+1]}), i
		}
	}
	return all
}

func (s stretch) last() *Step { return s.steps[len(s.steps)-1] }

func (s stretch) isPlain() bool { return len(s.steps) == 1 && s.steps[0].add != nil }

// isResidual reports whether the stretch adds its input to a run of steps that layers can describe.
func (s stretch) isResidual() bool {
	inner := s.steps[:len(s.steps)-1]
	return len(inner) > 0 && s.last().isMap(arith.Add) && slices.Contains(s.last().inputs, s.from) &&
		!slices.ContainsFunc(inner, func(s *Step) bool { return s.add == nil || s.softmax != 0 })
}

func (s stretch) isGraph() bool { return !s.isPlain() && !s.isResidual() }

func (s stretch) hasWeights() bool {
	return slices.ContainsFunc(s.steps, func(s *Step) bool { return s.weights != nil })
}

// gathered joins each graph that has no weights, such as an activation, to the product before it. They are then one layer.
func gathered(all []stretch) (kept []stretch) {
	for _, s := range all {
		first := len(kept)
		if s.isGraph() && !s.hasWeights() {
			for first > 0 && kept[first-1].isPlain() && !kept[first-1].hasWeights() {
				first--
			}
			if first > 0 && !kept[first-1].isResidual() {
				first--
			}
			for first > 0 && first < len(kept) && kept[first].isPlain() && kept[first-1].isPlain() && kept[first-1].last().affine {
				first--
			}
		}
		// Stretches are consecutive parts of one list, so the first can grow over the rest.
		kept = append(kept, s)
		whole := &kept[first]
		for _, next := range kept[first+1:] {
			whole.steps = whole.steps[:len(whole.steps)+len(next.steps)]
		}
		kept = kept[:first+1]
	}
	return kept
}

// Chain returns the layers that lead to a step. It must be called only once on a model's steps.
func (s *Step) Chain() *chain.Chain {
	order := s.sorted()
	var path []*Step
	opens := map[*Step]bool{} // the first step of each residual block
	for _, part := range gathered(stretches(order)) {
		switch last := part.last(); {
		case part.isPlain():
			path = append(path, last)
		case part.isResidual():
			inner := part.steps[:len(part.steps)-1]
			path, opens[inner[0]] = append(append(path, inner...), inner[len(inner)-1].then((*chain.Chain).Close)), true
		default:
			graph := part.from.then(func(c *chain.Chain) { c.Graph(last.Width, part.lower) })
			graph.gain = math.Inf(1) // since it is not known
			path = append(path, graph)
		}
	}

	c := chain.New(order[0].Width)
	if len(path) == 0 {
		c.Affine(nil, nil)
	}
	chooseClips(path)
	for i, s := range path {
		if opens[s] {
			c.Open()
		}
		s.add(c)
		if i == 0 && scalesExactSums(path) {
			c.Break()
		}
	}
	return c
}
