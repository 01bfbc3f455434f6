// Package stamp notices that a file has been written to, by its size and its
// time of modification. Renaming a file, or changing its permissions, moves neither.
package stamp

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// ErrChanged reports a file that is no longer as it was when it was opened.
var ErrChanged = errors.New("the file changed while it was in use")

// A Stamp is the state of a regular file. That of any other file, such as a
// pipe, is the zero Stamp, which notices nothing.
type Stamp struct{ info fs.FileInfo }

// Of takes the results of a Stat. If that failed, so will reading the file.
func Of(info fs.FileInfo, err error) Stamp {
	if err != nil || !info.Mode().IsRegular() {
		return Stamp{}
	}
	return Stamp{info}
}

// Regular reports whether the stamp is that of a regular file.
func (s Stamp) Regular() bool { return s.info != nil }

// Size returns the size that a regular file had.
func (s Stamp) Size() int64 { return s.info.Size() }

// Check returns [ErrChanged] unless file is the one that was stamped, as it was.
func (s Stamp) Check(file *os.File) error {
	if !s.Regular() {
		return nil
	}
	switch now, err := file.Stat(); {
	case errors.Is(err, unix.ESTALE):
		return nil // another NFS client has removed it, so a read can fail but not mislead
	case err != nil:
		return err
	case !os.SameFile(now, s.info), now.Size() != s.info.Size(), !now.ModTime().Equal(s.info.ModTime()):
		return ErrChanged
	}
	return nil
}

// Settle waits until a write would give the file another time. Writes within one
// tick of a file system's clock get the same, so a file that is brand new could
// otherwise change unnoticed.
func (s Stamp) Settle() {
	if !s.Regular() {
		return
	}
	last := s.info.ModTime() // the last moment that gives this time
	if last.Nanosecond() == 0 {
		last = last.Add(time.Second) // Lustre, for one, keeps whole seconds
	}
	// A time further ahead comes from another clock, which no wait would catch up with.
	const longest = 2 * time.Second
	for left := last.Sub(fileClock()); 0 <= left && left < longest; left = last.Sub(fileClock()) {
		time.Sleep(max(left, time.Millisecond))
	}
}

// fileClock reads the clock by which Linux dates writes. It ticks every 1 to 10 ms.
func fileClock() time.Time {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_REALTIME_COARSE, &now) // which every Linux that Go supports has
	return time.Unix(now.Unix())
}

// A File is open for reading, and knows how it was at first.
type File struct {
	*os.File
	Stamp
}

// Open opens a file and stamps it.
func Open(path string) (*File, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	return &File{file, Of(file.Stat())}, nil
}

// Dup returns the same file with the same stamp, to be closed separately.
func (f *File) Dup() (*File, error) {
	fd, err := unix.FcntlInt(f.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	return &File{os.NewFile(uintptr(fd), f.Name()), f.Stamp}, nil
}

// Verdict returns the error for a read that has just ended with err. If the file
// has changed, what was read can't be trusted, and that explains any error.
func (f *File) Verdict(err error) error { return cmp.Or(f.Check(f.File), err) }
