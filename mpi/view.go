package mpi

import (
	"fmt"
	"math"
	"slices"

	"github.com/millrace-hpc/millrace/internal/libmpi"
)

// A View picks elements of an array, in ascending order: of a slice, of a rank's
// part of a [RemoteWindow], or of a [File]. It does the work of C's vector and
// subarray datatypes, but is an ordinary value, which needs no committing or
// freeing and fits any type of element. The zero View picks every element.
//
// A call whose name ends in View takes one after each buffer. It fails with
// [ErrBuffer] if the view reaches past the buffer, and with [ErrArg] if the view
// was made from wrong numbers. The two sides of a transfer need not have the same shape.
type View struct {
	// These count elements. n is the product of run and the axes' counts, and end follows the last element.
	start, end, n, run int
	axes               []libmpi.Axis
	partial            bool // it is not the zero View
	fault              string
}

// Span picks n elements from start on.
func Span(start, n int) View {
	if min(start, n) < 0 || n > math.MaxInt-start {
		return faulty("%d elements from %d on do not lie within any array", n, start)
	}
	if n == 0 {
		start = 0
	}
	return View{start: start, end: start + n, n: n, run: n, partial: true}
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
	return newView(start, []libmpi.Axis{{Count: length, Stride: 1}, {Count: count, Stride: stride}})
}

// Subarray picks a box from an array of some shape, whose last index changes
// fastest, as in C and NumPy. The box has a size and a start in each dimension.
func Subarray(shape, size, start []int) View {
	if len(shape) == 0 || len(size) != len(shape) || len(start) != len(shape) {
		return faulty("Subarray(%v, %v, %v) needs a shape, a size and a start for each dimension", shape, size, start)
	}
	first, stride := 0, 1
	var axes []libmpi.Axis
	for dim, length := range slices.Backward(shape) {
		if min(length, size[dim], start[dim]) < 0 || size[dim] > length-start[dim] {
			return faulty("Subarray(%v, %v, %v) does not lie within its shape", shape, size, start)
		}
		if length > 0 && stride > math.MaxInt/length {
			return faulty("the shape %v has too many elements", shape)
		}
		axes = append(axes, libmpi.Axis{Count: size[dim], Stride: stride})
		first, stride = first+start[dim]*stride, stride*length
	}
	return newView(first, axes)
}

func faulty(format string, args ...any) View {
	return View{partial: true, fault: fmt.Sprintf(format, args...)}
}

// newView merges those axes, given from the innermost outwards, that leave no gap between them.
func newView(start int, axes []libmpi.Axis) View {
	if slices.ContainsFunc(axes, func(a libmpi.Axis) bool { return a.Count == 0 }) {
		return View{partial: true}
	}
	v := View{start: start, n: 1, partial: true}
	merged, last := []libmpi.Axis{{Count: 1, Stride: 1}}, start
	for _, axis := range axes {
		if axis.Count == 1 {
			continue
		}
		if axis.Count-1 > (math.MaxInt-1-last)/axis.Stride {
			return faulty("the view reaches past the largest index")
		}
		last, v.n = last+(axis.Count-1)*axis.Stride, v.n*axis.Count
		if inner := &merged[len(merged)-1]; axis.Stride == inner.Count*inner.Stride {
			inner.Count *= axis.Count
		} else {
			merged = append(merged, axis)
		}
	}
	if last == math.MaxInt {
		return faulty("the view reaches past the largest index")
	}
	v.end, v.run, v.axes = last+1, merged[0].Count, merged[1:]
	return v
}

// within checks the view against an array of some length, and spells out the zero View.
func (v View) within(call string, length int, class ErrorClass, array string) (View, error) {
	switch {
	case !v.partial:
		return View{end: length, n: length, run: length}, nil
	case v.fault != "":
		return v, refuse(call, ErrArg, "%s", v.fault)
	case v.end > length:
		return v, refuse(call, class, "the call reaches element %d, but %s has %d", v.end-1, array, length)
	}
	return v, nil
}

// layout describes a view of elements of unit bytes, from its start. It is nil if there are no gaps.
func (v View) layout(call string, of libmpi.Element, unit int) (*libmpi.Layout, error) {
	if len(v.axes) == 0 {
		return nil, nil
	}
	l := &libmpi.Layout{Element: of, Run: v.run * unit, Axes: slices.Clone(v.axes)}
	most := l.Run / max(of.Bytes, 1)
	for i, axis := range l.Axes {
		l.Axes[i].Stride *= unit
		most = max(most, axis.Count)
	}
	if most > math.MaxInt32 {
		return nil, refuse(call, ErrCount, "a view with gaps can count to %d in each dimension, not to %d", math.MaxInt32, most)
	}
	return l, nil
}

// before returns how many of the view's elements have an index below end.
func (v View) before(end int) (n int) {
	left, each := max(end-v.start, 0), v.n
	for _, axis := range slices.Backward(v.axes) {
		each /= axis.Count
		whole := min(left/axis.Stride, axis.Count-1)
		n, left = n+whole*each, left-whole*axis.Stride
	}
	return n + min(left, v.run)
}

// pick checks a buffer, and returns the part of it that a view picks, as elements of a datatype.
func (b *buffer) pick(call string, v View, of libmpi.Element) (libmpi.Buffer, error) {
	if err := b.check(call); err != nil || !v.partial {
		return libmpi.Buffer{Bytes: b.bytes, Element: of}, err
	}
	v, err := v.within(call, b.len(), ErrBuffer, "the buffer")
	if err != nil {
		return libmpi.Buffer{}, err
	}
	layout, err := v.layout(call, of, b.unit)
	return libmpi.Buffer{Bytes: b.bytes[v.start*b.unit : v.end*b.unit], Element: of, Layout: layout}, err
}
