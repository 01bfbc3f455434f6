package shm

import (
	"errors"
	"os"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A Bell lets a goroutine sleep until another process wakes it. It is a pipe and
// not a futex, so that the sleeper waits in Go's network poller: a goroutine in
// a system call keeps its processor from the others for up to 20 ms.
type Bell struct {
	pipe  *os.File // the reading end
	fd    int      // the writing end
	inode uint64
	rings [64]byte
}

// NewBell returns a bell, which works within the process even with no segment.
func NewBell() (*Bell, error) {
	var ends [2]int
	if err := unix.Pipe2(ends[:], unix.O_NONBLOCK|unix.O_CLOEXEC); err != nil {
		return nil, os.NewSyscallError("pipe2", err)
	}
	b := &Bell{pipe: os.NewFile(uintptr(ends[0]), "bell"), fd: ends[1]}
	var stat unix.Stat_t
	if err := unix.Fstat(b.fd, &stat); err != nil {
		return nil, errors.Join(os.NewSyscallError("fstat", err), b.Close())
	}
	b.inode = stat.Ino
	return b, nil
}

// Ring ends the current Wait, or else the next.
func (b *Bell) Ring() { ringBell(b.fd) }

// ringBell can fail only on a full pipe, whose bell has been rung already. The
// call is raw because the woken thread may take this core in the middle of it,
// and Go would take that for blocking.
func ringBell(fd int) {
	var ring byte
	_, _, _ = unix.RawSyscall(unix.SYS_WRITE, uintptr(fd), uintptr(unsafe.Pointer(&ring)), 1)
}

// Wait reports whether the bell was rung within the limit. One goroutine may wait.
func (b *Bell) Wait(limit time.Duration) bool {
	if b.pipe.SetReadDeadline(time.Now().Add(limit)) != nil {
		return false
	}
	_, err := b.pipe.Read(b.rings[:])
	return err == nil
}

// Close releases the pipe.
func (b *Bell) Close() error { return errors.Join(b.pipe.Close(), unix.Close(b.fd)) }
