package shm

import (
	"errors"
	"os"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A Waker lets a goroutine sleep until this or another process wakes it.
//
// It is a pipe, and not a futex, so that the sleeper waits in Go's network
// poller. A goroutine that blocks in a system call can keep its processor from
// other goroutines for up to 20 ms.
type Waker struct {
	pipe    *os.File // the reading end
	fd      int      // the writing end
	inode   uint64
	discard [64]byte // one read takes many wake-ups
}

// NewWaker returns a Waker, which works within the process even with no region.
func NewWaker() (*Waker, error) {
	var ends [2]int
	if err := unix.Pipe2(ends[:], unix.O_NONBLOCK|unix.O_CLOEXEC); err != nil {
		return nil, os.NewSyscallError("pipe2", err)
	}
	w := &Waker{pipe: os.NewFile(uintptr(ends[0]), "waker"), fd: ends[1]}
	var stat unix.Stat_t
	if err := unix.Fstat(w.fd, &stat); err != nil {
		return nil, errors.Join(os.NewSyscallError("fstat", err), w.Close())
	}
	w.inode = stat.Ino
	return w, nil
}

// Wake ends the current Sleep, or else the next.
func (w *Waker) Wake() { wake(w.fd) }

// wake writes a byte to a Waker's pipe. That fails only if the pipe is full, and
// then the sleeper will wake anyway.
//
// The system call is raw because the woken thread may take this core before the
// call returns. Go would think that the call had blocked, and give the caller's
// processor away.
func wake(fd int) {
	var b byte
	_, _, _ = unix.RawSyscall(unix.SYS_WRITE, uintptr(fd), uintptr(unsafe.Pointer(&b)), 1)
}

// Sleep reports whether it was woken within the limit. One goroutine may sleep.
func (w *Waker) Sleep(limit time.Duration) bool {
	if w.pipe.SetReadDeadline(time.Now().Add(limit)) != nil {
		return false
	}
	_, err := w.pipe.Read(w.discard[:])
	return err == nil
}

// Close releases the pipe.
func (w *Waker) Close() error { return errors.Join(w.pipe.Close(), unix.Close(w.fd)) }
