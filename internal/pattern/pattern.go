// Package pattern is the arithmetic of package mpi's views: which elements of an
// array a view picks, and in what order. It counts elements, and knows nothing of MPI.
package pattern

import (
	"math"
	"slices"
)

// A Pattern is a core, which is a run of consecutive elements or a [List], and axes that
// repeat it. The zero Pattern picks nothing. It never changes, so copies share their memory.
//
//	Run 2, Axes {{3, 4}, {2, 16}}:    ██··██··██······██··██··██
type Pattern struct {
	Start, End int // the lowest index that it picks, and the one after the highest
	Len        int // how many elements it picks, each as often as it does
	Run        int // zero if there is a List
	List       *List
	Axes       []Axis // from the innermost outwards
}

// An Axis is Count copies of what lies within it, each Stride elements after the last.
type Axis struct{ Count, Stride int }

// Span picks n elements from start on.
func Span(start, n int) Pattern {
	if n == 0 {
		return Pattern{}
	}
	return Pattern{Start: start, End: start + n, Len: n, Run: n}
}

// Along repeats p along an axis, whose stride must keep the copies apart. Copies that
// leave no gap are merged. It fails if an index or the length would not fit an int.
func (p Pattern) Along(axis Axis) (_ Pattern, ok bool) {
	switch {
	case p.Len == 0 || axis.Count == 0:
		return Pattern{}, true
	case axis.Count == 1:
		return p, true
	case axis.Count-1 > (math.MaxInt-p.End)/axis.Stride, axis.Count > math.MaxInt/p.Len:
		return Pattern{}, false
	}
	p.End, p.Len = p.End+(axis.Count-1)*axis.Stride, p.Len*axis.Count
	if len(p.Axes) == 0 && axis.Stride == p.Run {
		p.Run = p.Len
		return p, true
	}
	if last := len(p.Axes) - 1; last >= 0 && axis.Stride == p.Axes[last].Count*p.Axes[last].Stride {
		p.Axes, axis = p.Axes[:last], Axis{axis.Count * p.Axes[last].Count, p.Axes[last].Stride}
	}
	p.Axes = append(slices.Clip(p.Axes), axis)
	return p, true
}

// IsRun reports whether p picks consecutive elements in ascending order, or none.
func (p *Pattern) IsRun() bool { return p.List == nil && len(p.Axes) == 0 }

// Longest returns the length of the longest run, and the most copies along an axis or parts in a list.
func (p *Pattern) Longest() (run, count int) {
	if run = p.Run; p.List != nil {
		run, count = p.List.longestRun, max(p.List.longestAxis, p.List.Parts())
	}
	for _, axis := range p.Axes {
		count = max(count, axis.Count)
	}
	return run, count
}

func (p *Pattern) coreLen() int {
	if p.List != nil {
		return p.List.picksBefore(p.List.Parts())
	}
	return p.Run
}

// Runs yields the start and the length of each run, in the pattern's order.
func (p *Pattern) Runs(yield func(start, n int) bool) {
	if p.Len > 0 {
		p.walk(p.Axes, 0, yield)
	}
}

// walk yields the runs within some axes, moved by shift, and reports whether to go on.
func (p *Pattern) walk(axes []Axis, shift int, yield func(start, n int) bool) bool {
	switch {
	case len(axes) > 0:
		outer, inner := axes[len(axes)-1], axes[:len(axes)-1]
		for i := range outer.Count {
			if !p.walk(inner, shift+i*outer.Stride, yield) {
				return false
			}
		}
	case p.List != nil:
		for i := range p.List.Parts() {
			if part := p.List.Part(i); !part.walk(part.Axes, shift, yield) {
				return false
			}
		}
	default:
		return yield(p.Start+shift, p.Run)
	}
	return true
}

// Index returns which element is the i-th that p picks.
func (p *Pattern) Index(i int) int {
	inCore, copies := i%p.coreLen(), i/p.coreLen()
	shift := 0
	for _, axis := range p.Axes {
		shift, copies = shift+copies%axis.Count*axis.Stride, copies/axis.Count
	}
	if p.List != nil {
		return shift + p.List.index(inCore)
	}
	return shift + p.Start + inCore
}

// Below returns how many picks have an index below end. The pattern must have no [Pattern.Descent].
func (p *Pattern) Below(end int) (n int) {
	left, each := max(end-p.Start, 0), p.Len
	for _, axis := range slices.Backward(p.Axes) {
		each /= axis.Count
		whole := min(left/axis.Stride, axis.Count-1)
		n, left = n+whole*each, left-whole*axis.Stride
	}
	if p.List != nil {
		return n + p.List.below(p.Start+left)
	}
	return n + min(left, p.Run)
}

// Descent returns the first two picks in a row of which the second has the lower index.
func (p *Pattern) Descent() (from, to int, found bool) {
	if p.List == nil {
		return 0, 0, false
	}
	return p.List.descent.from, p.List.descent.to, p.List.descent.from > p.List.descent.to
}

// Repeated returns an element that p picks more than once. The first call on a list
// that doesn't ascend takes time and memory for each of its runs.
func (p *Pattern) Repeated() (index int, found bool) {
	if p.List == nil || p.List.ascends {
		return 0, false
	}
	return p.List.repeated()
}
