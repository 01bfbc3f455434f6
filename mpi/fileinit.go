package mpi

// A collective write under Init. Another rank may store this one's data, but that rank may be
// C's, whose writes nothing guards, and the ranks can't confer on whether or when it has.

import (
	"cmp"
	"errors"
	"hash/crc32"
	"os"
	"syscall"
	"time"

	"github.com/millrace-hpc/millrace/internal/libmpi"
	"github.com/millrace-hpc/millrace/internal/progress"
)

func (f *File) writeAllUnderInitLocked(call string, offset int64, b libmpi.Buffer) (moved int, err error) {
	access, unreserved := f.accessAt(offset, true, collective), f.reserveLocked(int(offset), b.Len())
	switch romio := libmpi.UsesROMIO(); {
	case romio && isOutOfSpace(unreserved): // ROMIO would report that, but might hang
		return 0, cmp.Or(joinEmpty(access, b), unreserved)
	case romio:
		return progress.AccessFile(access, b)
	case unreserved != nil: // Open MPI would hide any failure
		// This rank's own write comes first, since the other may read these bytes as gaps and write them back.
		moved, err = f.writeLocked(call, offset, independent, b)
		f.lastWrite = lastWrite{}
		return moved, cmp.Or(err, joinEmpty(access, b))
	}
	f.lastWrite = lastWrite{}
	if moved, err = progress.AccessFile(access, b); err == nil && f.comm.size > 2 { // of two ranks, each stores its own
		f.lastWrite = lastWrite{offset, int64(b.Len() / f.view.unit), b.Checksum()}
	}
	return moved, err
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

// A lastWrite is one that Open MPI has returned from, but that another rank may not have stored
// yet. The next collective write, Sync, Truncate or SetFileView waits for that rank.
type lastWrite struct {
	offset, n int64 // in the view's elements
	checksum  uint32
}

// awaitOwnWriteLocked waits until the file holds the last collective write, if an access would touch it.
func (f *File) awaitOwnWriteLocked(call string, offset int64, bytes int) error {
	last := f.lastWrite
	if max(offset, last.offset) >= min(offset+int64(bytes/f.view.unit), last.offset+last.n) {
		return nil
	}
	for start, pause := time.Now(), 50*time.Microsecond; f.flag&os.O_RDWR != 0 && time.Since(start) < filePatience; pause *= 2 {
		stored, err := f.checksumLocked(last.offset, last.n)
		if err != nil {
			return err
		}
		if stored == last.checksum {
			f.lastWrite = lastWrite{}
			return nil
		}
		time.Sleep(pause)
	}
	return refuse(call, ErrFile, "another rank may still be storing these bytes from the last collective write; call Sync first")
}

// checksumLocked reads n elements of the view, from an offset on.
func (f *File) checksumLocked(offset, n int64) (sum uint32, err error) {
	unit := int64(f.view.unit)
	piece := make([]byte, min(n, 4<<20/unit+1)*unit)
	for done := int64(0); done < n && err == nil; done += int64(len(piece)) / unit {
		piece = piece[:min(int64(len(piece)), (n-done)*unit)]
		_, err = progress.AccessFile(f.accessAt(offset+done, false, independent), libmpi.Buffer{Bytes: piece})
		sum = crc32.Update(sum, crc32.IEEETable, piece)
	}
	return sum, err
}
