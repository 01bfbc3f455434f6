package mpi

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/millrace-hpc/millrace/internal/pattern"
)

// A View picks elements of an array, in some order: of a slice, of a rank's part of a
// [RemoteWindow], or of a [File]. It does the work of C's derived datatypes, but is an
// ordinary value, which needs no committing or freeing and fits any type of element. The
// zero View picks every element. The two sides of a transfer need not have the same shape.
//
// A call whose name ends in View takes one after each buffer. It fails with [ErrBuffer] if the
// view reaches past the buffer, and with [ErrArg] if the view was made from wrong numbers.
//
// Only [Indexed] and [Union] can pick out of order, or pick an element twice. MPI limits
// where they may, and a call gives ErrArg otherwise:
//
//   - What a call only reads may be picked in any way, as in a send.
//   - What a call writes may be picked in any order, but only once, as in a receive or the target of a put.
//   - A view for [SetFileView] must ascend, and pick each element once.
type View struct {
	picks   pattern.Pattern
	period  int  // not zero if picks repeats to the end of the array
	partial bool // it is not the zero View
	fault   string
}

// Span picks n elements from start on.
func Span(start, n int) View {
	if min(start, n) < 0 || n > math.MaxInt-start {
		return faulty("%d elements from %d on do not lie within any array", n, start)
	}
	return View{picks: pattern.Span(start, n), partial: true}
}

// Strided picks count runs of length elements. The first begins at start, and each
// later one stride further on. Of a gonum matrix a, with m = a.RawMatrix():
//
//	mpi.SendView(c, m.Data, mpi.Strided(j, m.Rows, 1, m.Stride), dest, tag)           // column j
//	mpi.SendView(c, m.Data, mpi.Strided(i*m.Stride+j, rows, cols, m.Stride), dest, tag) // a block
func Strided(start, count, length, stride int) View {
	if min(start, count, length, stride) < 0 || count > 1 && stride < length {
		return faulty("Strided(%d, %d, %d, %d) has a negative number, or runs that overlap", start, count, length, stride)
	}
	return box(start, pattern.Axis{Count: length, Stride: 1}, pattern.Axis{Count: count, Stride: stride})
}

// Subarray picks a box from an array of some shape, whose last index changes
// fastest, as in C and NumPy. The box has a size and a start in each dimension.
func Subarray(shape, size, start []int) View {
	if len(shape) == 0 || len(size) != len(shape) || len(start) != len(shape) {
		return faulty("Subarray(%v, %v, %v) needs a shape, a size and a start for each dimension", shape, size, start)
	}
	first, stride := 0, 1
	var axes []pattern.Axis
	for dim, length := range slices.Backward(shape) {
		if min(length, size[dim], start[dim]) < 0 || size[dim] > length-start[dim] {
			return faulty("Subarray(%v, %v, %v) does not lie within its shape", shape, size, start)
		}
		if length > 0 && stride > math.MaxInt/length {
			return faulty("the shape %v has too many elements", shape)
		}
		axes = append(axes, pattern.Axis{Count: size[dim], Stride: stride})
		first, stride = first+start[dim]*stride, stride*length
	}
	return box(first, axes...)
}

// box repeats one element along some axes, which are given from the innermost outwards.
func box(start int, axes ...pattern.Axis) View {
	if slices.ContainsFunc(axes, func(a pattern.Axis) bool { return a.Count == 0 }) {
		return Span(0, 0)
	}
	v := Span(start, 1)
	for i := 0; i < len(axes) && v.fault == ""; i++ {
		v = viewOf(v.picks.Along(axes[i]))
	}
	return v
}

// Indexed picks the elements that have some indices, in the order of the list, which it copies.
// Making it, and its first use, take time for each index, so keep the view for the next exchange.
func Indexed(indices []int) View {
	if i := slices.IndexFunc(indices, func(index int) bool { return index < 0 || index == math.MaxInt }); i >= 0 {
		return faulty("Indexed has %d at place %d of its list, which is not the index of any element", indices[i], i)
	}
	return viewOf(pattern.Join(func(yield func(pattern.Pattern) bool) {
		for _, index := range indices {
			if !yield(pattern.Span(index, 1)) {
				return
			}
		}
	}))
}

// Union picks all that its first view does, then all that its second does, and so on, as
// MPI_Type_create_struct would. It neither sorts them, nor drops an element that two have
// in common. Each must have a [View.Len]. Union copies their lists, so give it all of them at once.
func Union(views ...View) View {
	for i, v := range views {
		if fault := v.unfitAsPart(); fault != "" {
			return faulty("view %d of a Union: %s", i, fault)
		}
	}
	return viewOf(pattern.Join(func(yield func(pattern.Pattern) bool) {
		for _, v := range views {
			if !yield(v.picks) {
				return
			}
		}
	}))
}

// Repeat picks what v does, then the same period elements further on, and so on for as long as a whole
// copy fits the array. A file has no end, so with a period of one time step's elements,
// step k of a file begins at the offset k*v.Len(). Each copy must end before the next begins.
func Repeat(v View, period int) View {
	if fault := v.unfitAsPart(); fault != "" {
		return faulty("the view of a Repeat: %s", fault)
	}
	if least := max(v.picks.End-v.picks.Start, 1); period < least {
		return faulty("Repeat has the period %d, and needs at least %d to keep the copies of its view apart", period, least)
	}
	if v.picks.Len > 0 {
		v.period = period
	}
	return v
}

// unfitAsPart returns why another view can't be made from this one, or nothing.
func (v View) unfitAsPart() string {
	if v.Len() < 0 {
		return "the zero View and a Repeat have no length of their own"
	}
	return v.fault
}

func viewOf(picks pattern.Pattern, fits bool) View {
	if !fits {
		return faulty("the view reaches past the largest index, or picks more elements than an int can count")
	}
	return View{picks: picks, partial: true}
}

func faulty(format string, args ...any) View {
	return View{partial: true, fault: fmt.Sprintf(format, args...)}
}

// Len returns how many elements the view picks, each as often as it does. It is -1 for the zero View
// and for a [Repeat], where that depends on the array, and 0 for a view that was made from wrong numbers.
func (v View) Len() int {
	if !v.partial || v.period > 0 {
		return -1
	}
	return v.picks.Len
}

// String returns, for example, "5 elements: 2-4, 9, 7". It lists only the first few runs.
func (v View) String() string {
	const mostListed = 8
	switch {
	case !v.partial:
		return "every element"
	case v.fault != "":
		return "invalid view: " + v.fault
	case v.picks.Len == 0:
		return "no elements"
	}
	var runs []string
	for start, n := range v.picks.Runs {
		if len(runs) == mostListed {
			runs = append(runs, "…")
			break
		}
		run := fmt.Sprint(start)
		if n > 1 {
			run += fmt.Sprint("-", start+n-1)
		}
		runs = append(runs, run)
	}
	count := fmt.Sprint(v.picks.Len, " elements")
	if v.picks.Len == 1 {
		count = "1 element"
	}
	if v.period > 0 {
		count += fmt.Sprint(" in every ", v.period)
	}
	return count + ": " + strings.Join(runs, ", ")
}
