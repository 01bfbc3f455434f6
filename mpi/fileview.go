package mpi

import (
	"cmp"
	"math"

	"github.com/millrace-hpc/millrace/internal/libmpi"
	"github.com/millrace-hpc/millrace/internal/pattern"
	"github.com/millrace-hpc/millrace/mpi/internal/checker"
)

// A fileView is the part of a file that a rank sees.
type fileView struct {
	pattern.Pattern
	offset int64 // of the array that it picks from, in bytes
	unit   int   // the bytes in an element of it
	part   int   // the bytes in an element of the datatype that MPI counts offsets in
	set    bool  // by SetFileView
	apart  bool  // no byte is in the views of two ranks; false if that is not known
}

// wholeFile is the view with which a file is opened.
var wholeFile = fileView{Pattern: pattern.Span(0, math.MaxInt), unit: 1, part: 1}

// SetFileView takes the file, from an offset in bytes on, as an array of T, and has
// this rank see only the elements that v picks, as if they lay end to end. Offsets
// then count those elements. It is collective: all ranks pass the same T, and each its own view.
//
// The view must ascend, and pick each element once. Unlike C's file types it ends with its
// last element, unless it is a [Repeat].
//
// A file starts as SetFileView[byte](f, 0, View{}) leaves it. A view of bytes serves
// for buffers of any type.
func SetFileView[T any](f *File, offset int64, v View) error {
	const call = "SetFileView"
	element := bufferOf[T](nil)
	of := element.inC()
	view := fileView{offset: offset, unit: element.unit, part: max(of.Bytes, 1), set: true}
	var layout *libmpi.Layout
	check := func() (err error) {
		if offset < 0 {
			return refuse(call, ErrArg, "the offset %d is negative", offset)
		}
		if err := cmp.Or(element.check(call), v.checkAscent(call)); err != nil {
			return err
		}
		longest := array{name: "the longest file", length: (math.MaxInt - int(offset)) / view.unit, overrun: ErrArg}
		if view.Pattern, err = v.within(call, longest); err != nil || view.IsRun() {
			return err
		}
		// MPI repeats a file's datatype itself, and would spell out every copy within one.
		if layout = (&libmpi.Layout{Picks: v.picks, Unit: view.unit, Element: of}); view.Len > v.picks.Len {
			layout.Period = v.period
		}
		return checkCounts(call, layout)
	}
	return f.do(call, "seek", &checker.Call{Element: element.element, Count: checker.Uneven}, check, func() (err error) {
		if libmpi.MisreadsOverlaps() && f.peers != nil {
			if view.apart, err = viewsLieApart(f.peers, view.footprint()); err != nil {
				return err
			}
		}
		if err = libmpi.SetFileView(f.handle, offset+int64(view.Start*view.unit), of, layout); err == nil {
			f.view, f.lastWrite = view, lastWrite{}
		}
		return err
	})
}

// checkAscent refuses a view that can't be a file's.
func (v *View) checkAscent(call string) error {
	if from, to, found := v.picks.Descent(); found {
		return refuse(call, ErrArg, "the view picks element %d after %d, but MPI needs a file's view to ascend; "+
			"sort it, and give the order to the view of the buffer", to, from)
	}
	// The standard allows this in a file that is only read, but Open MPI refuses it there too.
	if index, found := v.picks.Repeated(); found {
		return refuse(call, ErrArg, "the view picks element %d of the file twice, and a file's view must pick each once", index)
	}
	return nil
}

// byteOf returns where in the file the view's element i begins.
func (v fileView) byteOf(i int) int64 { return v.offset + int64(v.Index(i)*v.unit) }
