package mpi

// How a call checks a view, and puts it in MPI's terms.

import (
	"math"

	"github.com/millrace-hpc/millrace/internal/libmpi"
	"github.com/millrace-hpc/millrace/internal/pattern"
)

// An array is what a call applies a view to.
type array struct {
	name    string
	length  int
	overrun ErrorClass // for a view that reaches past it
	written bool       // by the call, so that no element may be picked twice
}

// within checks the view against an array, and spells out the zero View and a Repeat.
func (v *View) within(call string, a array) (picks pattern.Pattern, err error) {
	switch picks = v.picks; {
	case !v.partial:
		return pattern.Span(0, a.length), nil
	case v.fault != "":
		return picks, refuse(call, ErrArg, "%s", v.fault)
	case picks.End > a.length:
		return picks, refuse(call, a.overrun, "the call reaches element %d, but %s has %d", picks.End-1, a.name, a.length)
	}
	if a.written {
		if index, found := picks.Repeated(); found {
			return picks, refuse(call, ErrArg, "the view picks element %d of %s twice, which MPI allows only where a call reads", index, a.name)
		}
	}
	if v.period == 0 {
		return picks, nil
	}
	copies := viewOf(picks.Along(pattern.Axis{Count: (a.length-picks.End)/v.period + 1, Stride: v.period}))
	return copies.within(call, a)
}

// layoutOf describes some picks among elements of unit bytes. It is nil if they lie end to end.
func layoutOf(call string, picks *pattern.Pattern, of libmpi.Element, unit int) (*libmpi.Layout, error) {
	if picks.IsRun() {
		return nil, nil
	}
	l := &libmpi.Layout{Picks: *picks, Unit: unit, Element: of}
	return l, checkCounts(call, l)
}

// checkCounts refuses a layout that MPI's constructors of datatypes, which count in ints, can't describe.
func checkCounts(call string, l *libmpi.Layout) error {
	run, count := l.Picks.Longest()
	if most := max(run*l.Unit/max(l.Element.Bytes, 1), count); most > math.MaxInt32 {
		return refuse(call, ErrCount, "a view with gaps can count to %d in each dimension, not to %d", math.MaxInt32, most)
	}
	return nil
}

// pick checks a buffer, and returns the part of it that a view picks, as elements of a datatype.
func (b *buffer) pick(call string, v View, of libmpi.Element, written bool) (libmpi.Buffer, error) {
	if err := b.check(call); err != nil || !v.partial {
		return libmpi.Buffer{Bytes: b.bytes, Element: of}, err
	}
	picks, err := v.within(call, array{"the buffer", b.len(), ErrBuffer, written})
	if err != nil {
		return libmpi.Buffer{}, err
	}
	layout, err := layoutOf(call, &picks, of, b.unit)
	return libmpi.Buffer{Bytes: b.bytes[picks.Start*b.unit : picks.End*b.unit], Element: of, Layout: layout}, err
}
