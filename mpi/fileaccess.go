package mpi

import (
	"cmp"
	"errors"
	"io"
	"syscall"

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

func (f *File) read(call string, together bool, b *buffer, v View, offset int64) (int, error) {
	var picked libmpi.Buffer
	check := func() (err error) {
		picked, err = f.checkAccess(call, false, b, v, offset)
		return err
	}
	var stored int
	err := f.do(call, "read", together, check, func() error {
		// At the end of the file, a read that is collective or has gaps may claim all that it was asked for.
		size, sizeErr := libmpi.FileSize(f.handle)
		view := &f.view
		stored = max(view.before(int(size-view.offset)/view.unit)-int(offset), 0)
		stored = min(stored, picked.Len()/view.unit) * view.unit
		access, run := f.accessAt(offset, false, together), progress.AccessFile
		if together && libmpi.MisreadsOverlaps() && !view.apart {
			run = accessAlone
		}
		moved, err := run(access, picked)
		stored = min(stored, moved)
		return cmp.Or(err, sizeErr)
	})
	if err != nil {
		return 0, err
	}
	if stored < picked.Len() {
		err = io.EOF
	}
	return stored / b.unit, err
}

func (f *File) write(call string, together bool, b *buffer, v View, offset int64) error {
	var picked libmpi.Buffer
	check := func() (err error) {
		picked, err = f.checkAccess(call, true, b, v, offset)
		return err
	}
	return f.do(call, "write", together, check, func() error {
		access, run := f.accessAt(offset, true, together), progress.AccessFile
		// Once views are set, this rank's bytes may lie in the gaps of another's.
		access.Locks = !together && f.view.set && len(f.view.axes) == 0 && f.comm.size > 1 && libmpi.UsesROMIO()
		if together && f.peers == nil && f.comm.size > 1 {
			// The rank that writes for this one may be C's, and nothing guards its writes.
			switch err := f.reserveLocked(int(offset), picked.Len()); {
			case err != nil && !libmpi.UsesROMIO(): // Open MPI would hide a failure there
				run = accessAlone
			case isOutOfSpace(err): // ROMIO would report it, but might hang
				return cmp.Or(joinEmpty(access, picked), err)
			}
		}
		moved, err := run(access, picked)
		if err == nil && moved < picked.Len() {
			return refuse(call, ErrIO, "only %d of %d bytes were written; the disk may be full", moved, picked.Len())
		}
		return err
	})
}

// checkAccess returns the part of a buffer that a read or a write moves.
func (f *File) checkAccess(call string, writes bool, b *buffer, v View, offset int64) (libmpi.Buffer, error) {
	picked, err := b.pick(call, v, b.inC())
	if err = cmp.Or(f.allows(call, writes), err); err != nil {
		return picked, err
	}
	view := &f.view
	if view.unit != 1 && view.unit != b.unit {
		return picked, refuse(call, ErrType, "the file's view has elements of %d bytes, but a %v has %d", view.unit, b.element, b.unit)
	}
	if n := picked.Len() / view.unit; offset < 0 || n > view.n-int(offset) {
		return picked, refuse(call, ErrArg, "%d elements at the offset %d do not lie within the file's view of %d", n, offset, view.n)
	}
	return picked, nil
}

func (f *File) accessAt(offset int64, writes, together bool) libmpi.FileAccess {
	return libmpi.FileAccess{File: f.handle, Writes: writes, Collective: together, Offset: offset * int64(f.view.unit/f.view.part)}
}

// accessAlone moves this rank's data without the others, and then joins their collective access with none.
func accessAlone(access libmpi.FileAccess, b libmpi.Buffer) (int, error) {
	own := access
	own.Collective = false
	moved, err := progress.AccessFile(own, b)
	return moved, cmp.Or(err, joinEmpty(access, b))
}

func joinEmpty(access libmpi.FileAccess, b libmpi.Buffer) error {
	_, err := progress.AccessFile(access, libmpi.Buffer{Element: b.Element})
	return err
}

// reserveLocked has the disk set space aside for some bytes, from an offset in the view on.
func (f *File) reserveLocked(offset, bytes int) error {
	if bytes == 0 {
		return nil
	}
	start, end := f.view.byteOf(offset), f.view.byteOf(offset+bytes/f.view.unit-1)+int64(f.view.unit)
	var limit syscall.Rlimit // which fallocate overlooks unless the file grows
	if syscall.Getrlimit(syscall.RLIMIT_FSIZE, &limit) == nil && uint64(end) > limit.Cur {
		return syscall.EFBIG
	}
	// The gaps are reserved too, so they must be few enough for the ranks to fill in a few calls.
	const fewCalls = 8
	if f.direct == nil || (end-start)/int64(bytes) > fewCalls*int64(f.comm.size) {
		return errors.ErrUnsupported
	}
	for {
		if err := syscall.Fallocate(int(f.direct.Fd()), 0, start, end-start); !errors.Is(err, syscall.EINTR) {
			return err
		}
	}
}

func isOutOfSpace(err error) bool {
	return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) || errors.Is(err, syscall.EFBIG)
}
