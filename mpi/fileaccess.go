package mpi

import (
	"cmp"
	"io"

	"github.com/millrace-hpc/millrace/internal/libmpi"
	"github.com/millrace-hpc/millrace/internal/progress"
	"github.com/millrace-hpc/millrace/mpi/internal/checker"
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

// notedIf describes a collective read or write, whose ranks may differ in all their arguments.
func notedIf(together bool) *checker.Call {
	if together {
		return new(checker.Call)
	}
	return nil
}

func (f *File) read(call string, together bool, b *buffer, v View, offset int64) (int, error) {
	var picked libmpi.Buffer
	check := func() (err error) {
		picked, err = f.checkAccess(call, false, b, v, offset)
		return err
	}
	var moved int
	err := f.do(call, "read", notedIf(together), check, func() (err error) {
		if moved, err = f.readLocked(call, offset, together, picked); err != nil || moved == 0 {
			return err
		}
		// At the end of the file, a read that is collective or has gaps may claim all that it was asked for.
		size, err := libmpi.FileSize(f.handle)
		view := &f.view
		stored := view.Below(int(size-view.offset)/view.unit) - int(offset)
		moved = min(moved, max(stored, 0)*view.unit)
		return err
	})
	if err != nil {
		return 0, err
	}
	if moved < picked.Len() {
		err = io.EOF
	}
	return moved / b.unit, err
}

func (f *File) readLocked(call string, offset int64, together bool, b libmpi.Buffer) (moved int, err error) {
	access := f.accessAt(offset, false, together)
	err = f.awaitOwnWriteLocked(call, offset, b.Len())
	if together && (err != nil || libmpi.MisreadsOverlaps() && !f.view.apart) {
		err, access.Collective = cmp.Or(joinEmpty(access, b), err), false
	}
	if err != nil {
		return 0, err
	}
	return progress.AccessFile(access, b)
}

func (f *File) write(call string, together bool, b *buffer, v View, offset int64) error {
	var picked libmpi.Buffer
	check := func() (err error) {
		picked, err = f.checkAccess(call, true, b, v, offset)
		return err
	}
	return f.do(call, "write", notedIf(together), check, func() error {
		moved, err := f.writeLocked(call, offset, together, picked)
		if err == nil && moved < picked.Len() {
			return refuse(call, ErrIO, "only %d of %d bytes were written; the disk may be full", moved, picked.Len())
		}
		return err
	})
}

func (f *File) writeLocked(call string, offset int64, together bool, b libmpi.Buffer) (moved int, err error) {
	shared := f.comm.size > 1
	if together && shared && f.peers == nil {
		return f.writeAllUnderInitLocked(call, offset, b)
	}
	if err := f.awaitOwnWriteLocked(call, offset, b.Len()); err != nil {
		return 0, err
	}
	access := f.accessAt(offset, true, together)
	// Once views are set, this rank's bytes may lie in the gaps of another's.
	access.Locks = !together && shared && f.view.set && f.view.IsRun() && libmpi.UsesROMIO()
	return progress.AccessFile(access, b)
}

// checkAccess returns the part of a buffer that a read or a write moves.
func (f *File) checkAccess(call string, writes bool, b *buffer, v View, offset int64) (libmpi.Buffer, error) {
	picked, err := b.pick(call, v, b.inC(), !writes)
	if err = cmp.Or(f.allows(call, writes), err); err != nil {
		return picked, err
	}
	view := &f.view
	if view.unit != 1 && view.unit != b.unit {
		return picked, refuse(call, ErrType, "the file's view has elements of %d bytes, but a %v has %d", view.unit, b.element, b.unit)
	}
	if n := picked.Len() / view.unit; offset < 0 || n > view.Len-int(offset) {
		return picked, refuse(call, ErrArg, "%d elements at the offset %d do not lie within the file's view of %d", n, offset, view.Len)
	}
	return picked, nil
}

func (f *File) accessAt(offset int64, writes, together bool) libmpi.FileAccess {
	return libmpi.FileAccess{File: f.handle, Writes: writes, Collective: together, Offset: offset * int64(f.view.unit/f.view.part)}
}

// joinEmpty takes part in a collective access with no data.
func joinEmpty(access libmpi.FileAccess, b libmpi.Buffer) error {
	_, err := progress.AccessFile(access, libmpi.Buffer{Element: b.Element})
	return err
}
