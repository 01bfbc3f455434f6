package torch

import (
	"slices"
	"strconv"
)

const (
	none    = "none"
	guessed = "relu"
)

// place returns a module's parent and its number there, which is -1 if it has a name instead.
func (m *module) place() (parent string, number int) {
	parent = parentOf(m)
	number, err := strconv.Atoi(m.name[len(parent):])
	if err != nil {
		return "", -1
	}
	return parent, number
}

// sequentials returns the parents that are surely an nn.Sequential: those whose numbers have a
// gap, or that hold one linear layer. Any other may be a list, with its activations in forward.
func sequentials(all []*module) map[string]bool {
	gapped, last, linears := map[string]bool{}, map[string]int{}, map[string]int{}
	for _, m := range all {
		if parent, number := m.place(); number >= 0 {
			previous, seen := last[parent]
			gapped[parent], last[parent] = gapped[parent] || seen && number > previous+1, number
			if !m.isNorm() {
				linears[parent]++
			}
		}
	}
	for parent, count := range linears {
		gapped[parent] = gapped[parent] || count == 1
	}
	return gapped
}

// placeActivations gives an activation to the modules that one follows, where the order has not.
//
// There is one between each two linear layers. An nn.Sequential numbers its activations too, so
// there one can lie only in a gap between the numbers. If batch norms leave it several places,
// it goes in the first gap or else after them all, and each of those norms is marked as unplaced.
func placeActivations(stack, all []*module) {
	sequential := sequentials(all)
	const unknown = 0
	distance := func(i int) int { // from module i to the next
		parent, number := stack[i].place()
		if nextParent, next := stack[i+1].place(); number >= 0 && next > number && nextParent == parent && sequential[parent] {
			return next - number
		}
		return unknown
	}

	// A stretch runs from one linear layer to the next, or between one and an end of the stack.
	for first, last := 0, 0; first < len(stack)-1; first = last {
		for last = first + 1; last < len(stack)-1 && stack[last].isNorm(); {
			last++
		}
		var places []int // after which modules an activation could lie
		for i := first; i < last; i++ {
			if distance(i) != 1 {
				places = append(places, i)
			}
		}
		given := slices.ContainsFunc(stack[first:last], func(m *module) bool { return m.activation != "" })
		between := isLinear(stack[first]) && isLinear(stack[last])
		for _, m := range stack[first : last+1] {
			// An activation that the order gives says nothing of a norm that it leaves out.
			if m.isNorm() && (!given || !m.listed) && len(places) > 0 && (!between || len(places) > 1) {
				m.unplaced = true
			}
		}
		if given || !between || len(places) == 0 {
			continue
		}
		at := places[len(places)-1]
		if gap := slices.IndexFunc(places, func(i int) bool { return distance(i) != unknown }); gap >= 0 {
			at = places[gap]
		}
		stack[at].activation, stack[at].unnamed = guessed, true
	}
}
