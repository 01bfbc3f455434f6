package libmpi

// #include "file.h"
import "C"

import (
	"cmp"
	"hash/crc32"
	"os"
	"syscall"
)

var guardsFiles, misreadsOverlaps bool

// MisreadsOverlaps reports whether a collective read can give wrong data where the ranks' parts overlap.
func MisreadsOverlaps() bool { return misreadsOverlaps }

func hasBadSieve() bool {
	return isFrom(namedOpenMPI, 4, 1) && isBefore(namedOpenMPI, 4, 1, 5) && !UsesROMIO()
}

// terminated returns a C string in Go's memory.
func terminated(s string) *C.char { return chars(append([]byte(s), 0)) }

// OpenFile is MPI_File_open, with the flags of [os.OpenFile] that MPI has too.
func OpenFile(comm Handle, name FileName, flag int, hints map[string]string) (Handle, error) {
	mode := [...]int{os.O_RDONLY: modeRead, os.O_WRONLY: modeWrite, os.O_RDWR: modeReadWrite}[flag&(os.O_WRONLY|os.O_RDWR)]
	if flag&os.O_CREATE != 0 {
		mode |= modeCreate
	}
	if flag&os.O_EXCL != 0 {
		mode |= modeExclusive
	}
	var file, info C.handle
	err := blockingCall(func() C.int {
		if code := C.mr_Info_create(&info); code != 0 {
			return code
		}
		defer C.mr_Info_free(&info)
		for key, value := range hints {
			if code := C.mr_Info_set(info, terminated(key), terminated(value)); code != 0 {
				return code
			}
		}
		return C.mr_File_open(C.handle(comm), terminated(name.forLibrary()), C.int(mode), info, &file)
	})
	return Handle(file), err
}

// FileHints returns the hints that are in use.
func FileHints(file Handle) (map[string]string, error) {
	hints := map[string]string{}
	return hints, blockingCall(func() C.int {
		var info C.handle
		if code := C.mr_File_get_info(C.handle(file), &info); code != 0 {
			return code
		}
		defer C.mr_Info_free(&info)
		var n, found C.int
		key, value := make([]C.char, maxText), make([]C.char, maxText)
		code := C.mr_Info_get_nkeys(info, &n)
		for i := C.int(0); i < n && code == 0; i++ {
			if code = C.mr_Info_get_nthkey(info, i, &key[0]); code == 0 {
				code = C.mr_Info_get(info, &key[0], maxText-1, &value[0], &found)
				hints[C.GoString(&key[0])] = C.GoString(&value[0])
			}
		}
		return code
	})
}

// FileSize is MPI_File_get_size.
func FileSize(file Handle) (int64, error) {
	var bytes C.int64_t
	err := blockingCall(func() C.int { return C.mr_File_get_size(C.handle(file), &bytes) })
	return int64(bytes), err
}

// SetFileSize is MPI_File_set_size.
func SetFileSize(file Handle, bytes int64) error {
	return blockingCall(func() C.int { return C.mr_File_set_size(C.handle(file), C.int64_t(bytes)) })
}

// SyncFile is MPI_File_sync.
func SyncFile(file Handle) error {
	return blockingCall(func() C.int { return C.mr_File_sync(C.handle(file)) })
}

// CloseFile is MPI_File_close.
func CloseFile(file Handle) error {
	_, err := guardedCall(func() C.struct_file_outcome { return C.mr_close_file(C.handle(file), guarding(false)) })
	return err
}

func guarding(locks bool) C.enum_guarding {
	switch {
	case !guardsFiles:
		return C.UNGUARDED
	case locks:
		return C.GUARDED_AND_LOCKED
	default:
		return C.GUARDED
	}
}

// guardedCall returns the bytes that a call has moved. If the system has failed it, the error is a [syscall.Errno].
func guardedCall(call func() C.struct_file_outcome) (int, error) {
	var out C.struct_file_outcome
	err := blockingCall(func() C.int {
		out = call()
		return out.code
	})
	if out.failure != 0 {
		return 0, syscall.Errno(out.failure)
	}
	return int(out.bytes), err
}

// SetFileView has this rank see the elements of a layout from some byte on, or all of them if it is nil.
func SetFileView(file Handle, start int64, of Element, layout *Layout) (err error) {
	element := cmp.Or(of.Type, byteType)
	datatype := element
	if layout != nil {
		if datatype, err = layout.Datatype(); err != nil {
			return err
		}
		defer layout.Release(datatype)
	}
	return blockingCall(func() C.int {
		return C.mr_File_set_view(C.handle(file), C.int64_t(start), C.handle(element), C.handle(datatype), terminated("native"), C.handle(infoNull))
	})
}

// A FileAccess is a read or a write, at an offset in the elements of the file's view.
type FileAccess struct {
	File               Handle
	Writes, Collective bool
	// Locks has a write lock its bytes, as ROMIO does itself only where the view has gaps.
	Locks  bool
	Offset int64
}

// Run makes the call, and returns the bytes that MPI says it has moved.
func (a FileAccess) Run(b Buffer) (int, error) {
	run, err := b.run()
	if err != nil {
		return 0, err
	}
	defer b.Layout.Release(Handle(run._type))
	return guardedCall(func() C.struct_file_outcome {
		return C.mr_access_file(C.handle(a.File), guarding(a.Locks), C.bool(a.Writes), C.bool(a.Collective), C.int64_t(a.Offset), address(b.Bytes, 0), run)
	})
}

// Checksum returns the IEEE CRC-32 of the bytes that a call takes.
func (b *Buffer) Checksum() (sum uint32) {
	if b.Layout == nil {
		return crc32.ChecksumIEEE(b.Bytes)
	}
	b.Layout.eachRun(b.Bytes, func(run []byte) { sum = crc32.Update(sum, crc32.IEEETable, run) })
	return sum
}
