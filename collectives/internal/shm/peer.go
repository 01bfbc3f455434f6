package shm

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/millrace-hpc/millrace/internal/progress/waker"
	"github.com/millrace-hpc/millrace/internal/raw"
)

// A Peer is another process's region and waker.
type Peer struct {
	mapping
	waker int
}

// Attach maps the region that a locator describes. It fails if that is out of
// reach, as it is from another user or PID namespace.
func Attach(locator Locator) (*Peer, error) {
	file, err := openDescriptor(locator.PID, locator.File, "/memfd:"+locator.fileName())
	if err != nil {
		return nil, err
	}
	m, err := mapFile(file, locator)
	if err != nil {
		return nil, err
	}
	waker, err := openDescriptor(locator.PID, locator.Waker, fmt.Sprintf("pipe:[%d]", locator.WakerInode))
	if err != nil {
		return nil, errors.Join(err, m.unmap())
	}
	return &Peer{m, waker}, nil
}

// openDescriptor opens another process's descriptor, having checked what it is:
// in another PID namespace, the same numbers may mean anything. A pipe that is
// open for reading too can never raise SIGPIPE.
func openDescriptor(pid, fd int, want string) (int, error) {
	path := fmt.Sprintf("/proc/%d/fd/%d", pid, fd)
	target, err := os.Readlink(path)
	if err != nil {
		return 0, err
	}
	if !strings.HasPrefix(target, want) {
		return 0, fmt.Errorf("%s is %s, and not %s", path, target, want)
	}
	opened, err := unix.Open(path, unix.O_RDWR|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	return opened, os.NewSyscallError("open "+path, err)
}

// Writer returns the writing end of the peer's ring i. There may be only one.
func (p *Peer) Writer(i int) *Writer { return &Writer{ring: p.ring(i)} }

// Notify wakes the peer if it has asked for that with [Region.Arm]. Call it after writing.
func (p *Peer) Notify() {
	if p.armed.Load() && p.armed.Swap(false) {
		p.Wake()
	}
}

// Wake wakes the peer, whether or not it has asked.
func (p *Peer) Wake() { waker.Wake(p.waker) }

// Closed reports whether the peer has stopped reading.
func (p *Peer) Closed() bool { return p.closed.Load() }

// View returns the n bytes at an offset in the peer's region, or nil if there are
// none such or no address space to map them.
func (p *Peer) View(offset, n int) []byte {
	if offset < p.arenaWindow.offset {
		return p.stagingWindow.view(offset, n)
	}
	return p.arenaWindow.view(offset, n)
}

// ReadAt copies from an offset in the peer's region, and needs no address space.
func (p *Peer) ReadAt(dst []byte, offset int) error {
	for len(dst) > 0 {
		n, err := unix.Pread(p.file, dst, int64(offset))
		if err != nil || n == 0 {
			return fmt.Errorf("reading the shared memory of process %d: %w", p.locator.PID, cmp.Or(err, io.ErrUnexpectedEOF))
		}
		dst, offset = dst[n:], offset+n
	}
	return nil
}

// Read copies from anywhere in the peer's memory, if Readable allows.
//
// The system call is raw: Go would take a long copy for a blocked call, give the
// processor to another thread, and make the caller queue to get it back. A raw
// call holds up the garbage collector, so each one copies only a short piece.
func (p *Peer) Read(dst []byte, address uintptr) error {
	const piece = 1 << 20
	for len(dst) > 0 {
		size := min(len(dst), piece)
		local, remote := unix.Iovec{Base: &dst[0], Len: uint64(size)}, unix.RemoteIovec{Base: address, Len: size}
		n, _, errno := unix.RawSyscall6(unix.SYS_PROCESS_VM_READV, uintptr(p.locator.PID),
			uintptr(unsafe.Pointer(&local)), 1, uintptr(unsafe.Pointer(&remote)), 1, 0)
		if errno != 0 {
			return fmt.Errorf("reading the memory of process %d: %w", p.locator.PID, errno)
		}
		dst, address = dst[n:], address+n
	}
	return nil
}

// Readable reports whether the kernel permits Read, which Yama and seccomp may not.
func (p *Peer) Readable() bool {
	nonce := []uint64{0}
	return p.Read(raw.Bytes(nonce), p.locator.Base) == nil && nonce[0] == p.locator.Nonce
}

// Close unmaps the peer's region.
func (p *Peer) Close() error { return errors.Join(p.unmap(), unix.Close(p.waker)) }
