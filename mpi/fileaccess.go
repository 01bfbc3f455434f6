package mpi

import (
	"io"

	"github.com/millrace-hpc/millrace/internal/libmpi"
	"github.com/millrace-hpc/millrace/internal/progress"
)

// ReadAt fills buf from an offset in the file, and returns how many elements it
// has read. The offset counts bytes, or after [SetFileView] that view's elements.
// If the file ends first, the error is [io.EOF] and the rest of buf is undefined.
func ReadAt[T any](f *File, buf []T, offset int64) (int, error) {
	return f.read("ReadAt", independent, bufferOf(buf), View{}, offset)
}

// ReadAtAll is a [ReadAt] that all ranks make together, which lets MPI merge their
// pieces into a few large reads. It is collective; buf may be empty.
func ReadAtAll[T any](f *File, buf []T, offset int64) (int, error) {
	return f.read("ReadAtAll", collective, bufferOf(buf), View{}, offset)
}

// ReadAtView is [ReadAt] into the elements of buf that a view picks.
func ReadAtView[T any](f *File, buf []T, v View, offset int64) (int, error) {
	return f.read("ReadAtView", independent, bufferOf(buf), v, offset)
}

// ReadAtAllView is [ReadAtAll] into the elements of buf that a view picks.
func ReadAtAllView[T any](f *File, buf []T, v View, offset int64) (int, error) {
	return f.read("ReadAtAllView", collective, bufferOf(buf), v, offset)
}

// WriteAt writes all of buf at an offset, which counts as that of [ReadAt] does.
func WriteAt[T any](f *File, buf []T, offset int64) error {
	return f.write("WriteAt", independent, bufferOf(buf), View{}, offset)
}

// WriteAtAll is a [WriteAt] that all ranks make together, which lets MPI merge their
// pieces into a few large writes. It is collective; buf may be empty.
func WriteAtAll[T any](f *File, buf []T, offset int64) error {
	return f.write("WriteAtAll", collective, bufferOf(buf), View{}, offset)
}

// WriteAtView is [WriteAt] for the elements of buf that a view picks.
func WriteAtView[T any](f *File, buf []T, v View, offset int64) error {
	return f.write("WriteAtView", independent, bufferOf(buf), v, offset)
}

// WriteAtAllView is [WriteAtAll] for the elements of buf that a view picks.
func WriteAtAllView[T any](f *File, buf []T, v View, offset int64) error {
	return f.write("WriteAtAllView", collective, bufferOf(buf), v, offset)
}

const independent, collective = false, true

func (f *File) read(call string, together bool, b *buffer, v View, offset int64) (n int, err error) {
	var moved, wanted int
	err = f.do(call, "read", together, func() (err error) {
		if moved, wanted, err = f.accessLocked(call, libmpi.FileAccess{Collective: together, Offset: offset}, b, v); err != nil || wanted == 0 {
			return err
		}
		// At the end of the file, a read that is collective or has gaps may claim all that it was asked for.
		size, err := libmpi.FileSize(f.handle)
		view := &f.view
		stored := view.before(int(size-view.offset)/view.unit) - int(offset)
		moved = min(moved, max(stored, 0)*view.unit)
		return err
	})
	if err != nil {
		return 0, err
	}
	if moved < wanted {
		err = io.EOF
	}
	return moved / b.unit, err
}

func (f *File) write(call string, together bool, b *buffer, v View, offset int64) error {
	return f.do(call, "write", together, func() error {
		moved, wanted, err := f.accessLocked(call, libmpi.FileAccess{Writes: true, Collective: together, Offset: offset}, b, v)
		if err == nil && moved < wanted {
			return refuse(call, ErrIO, "only %d of %d bytes were written; the disk may be full", moved, wanted)
		}
		return err
	})
}

// accessLocked returns the bytes that MPI says it has moved, and those that it was asked to.
func (f *File) accessLocked(call string, access libmpi.FileAccess, b *buffer, v View) (moved, wanted int, err error) {
	if err := f.allows(call, access.Writes); err != nil {
		return 0, 0, err
	}
	picked, err := b.pick(call, v, b.inC())
	if err != nil {
		return 0, 0, err
	}
	view := &f.view
	if view.unit != 1 && view.unit != b.unit {
		return 0, 0, refuse(call, ErrType, "the file's view has elements of %d bytes, but a %v has %d", view.unit, b.element, b.unit)
	}
	wanted = picked.Len()
	if n := wanted / view.unit; access.Offset < 0 || n > view.n-int(access.Offset) {
		return 0, 0, refuse(call, ErrArg, "%d elements at the offset %d do not lie within the file's view of %d", n, access.Offset, view.n)
	}
	access.File, access.Offset = f.handle, access.Offset*int64(view.unit/view.part)
	moved, err = progress.AccessFile(access, picked)
	return moved, wanted, err
}
