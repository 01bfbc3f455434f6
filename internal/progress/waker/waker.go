// Package waker lets a goroutine sleep until this or another process wakes it.
package waker

import (
	"errors"
	"os"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A Waker is a pipe. Another process of the host wakes it by opening its writing end, through /proc.
type Waker struct {
	Descriptor int // of the writing end
	Inode      uint64

	reader  int
	pipe    *os.File // the reader, in Go's network poller
	discard [64]byte // one read takes many wake-ups
}

// New returns a Waker that has not been woken.
func New() (*Waker, error) {
	var ends [2]int
	if err := unix.Pipe2(ends[:], unix.O_NONBLOCK|unix.O_CLOEXEC); err != nil {
		return nil, os.NewSyscallError("pipe2", err)
	}
	w := &Waker{Descriptor: ends[1], reader: ends[0], pipe: os.NewFile(uintptr(ends[0]), "waker")}
	var stat unix.Stat_t
	if err := unix.Fstat(w.Descriptor, &stat); err != nil {
		return nil, errors.Join(os.NewSyscallError("fstat", err), w.Close())
	}
	w.Inode = stat.Ino
	return w, nil
}

// Wake ends the current Sleep, or else the next.
func (w *Waker) Wake() { Wake(w.Descriptor) }

// Wake writes a byte to a Waker's pipe. That fails only if the pipe is full, and
// then the sleeper will wake anyway.
//
// The system call is raw because the woken thread may take this core before the
// call returns. Go would think that the call had blocked, and give the caller's
// processor away.
func Wake(descriptor int) {
	var b byte
	_, _, _ = unix.RawSyscall(unix.SYS_WRITE, uintptr(descriptor), uintptr(unsafe.Pointer(&b)), 1)
}

// Sleep reports whether it was woken within the limit. One goroutine may sleep.
//
// A long sleep is in Go's network poller, since a goroutine that blocks in a system call can keep its processor
// from others for 20 ms. But that poller rounds up to a millisecond, so a short sleep is a system call after all.
func (w *Waker) Sleep(limit time.Duration) (woken bool) {
	if limit < 2*time.Millisecond {
		timeout := unix.NsecToTimespec(int64(limit))
		if ready, _ := unix.Ppoll([]unix.PollFd{{Fd: int32(w.reader), Events: unix.POLLIN}}, &timeout, nil); ready <= 0 {
			return false // the time is up, or a signal has cut it short
		}
		_, err := unix.Read(w.reader, w.discard[:])
		return err == nil
	}
	if w.pipe.SetReadDeadline(time.Now().Add(limit)) != nil {
		return false
	}
	_, err := w.pipe.Read(w.discard[:])
	return err == nil
}

// Close releases the pipe.
func (w *Waker) Close() error { return errors.Join(w.pipe.Close(), unix.Close(w.Descriptor)) }
