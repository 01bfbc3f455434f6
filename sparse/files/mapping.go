package files

import (
	"errors"
	"fmt"
	"os"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/millrace-hpc/millrace/internal/fileio/packed"
	"github.com/millrace-hpc/millrace/internal/fileio/safetensors"
	"github.com/millrace-hpc/millrace/internal/fileio/stamp"
	"github.com/millrace-hpc/millrace/internal/memory/bytesize"
	"github.com/millrace-hpc/millrace/internal/panics"
)

var errUnreadable = errors.New("part of the file can no longer be read: it has shrunk, or its storage has failed")

// A mapping is a file in memory. It outlives its source.
//
// Its bytes change when the file does, and fault when the file shrinks. So they
// are touched only within read, and only copies leave this package: a fault in
// MPI, in CUDA or in a caller's code would end the process.
type mapping struct {
	*safetensors.File // or nil, for another format
	path              string
	file              *stamp.File

	mu    sync.RWMutex // held shared during a read; guards bytes
	bytes []byte       // nil once unmapped
}

// newMapping takes ownership of a regular file.
func newMapping(path string, file *stamp.File) (m *mapping, err error) {
	if file.Size() == 0 {
		err = errors.New("it is empty")
	} else {
		m = &mapping{path: path, file: file}
		m.bytes, err = unix.Mmap(int(file.Fd()), 0, int(file.Size()), unix.PROT_READ, unix.MAP_PRIVATE)
	}
	if errors.Is(err, unix.ENOMEM) {
		file.Close()
		return nil, fmt.Errorf("not enough memory: the file's %s must be mapped whole, which ulimit -v does not allow; raise that limit, which counts addresses and not memory", bytesize.Format(file.Size()))
	} else if err != nil {
		file.Close()
		return nil, fmt.Errorf("cannot map the file into memory: %w", err)
	}
	return m, nil
}

func (s *source) mapBytes() (*mapping, error) {
	file, err := s.seekable()
	if err == nil {
		file, err = file.Dup()
	}
	if err != nil {
		return nil, err
	}
	return newMapping(s.name, file)
}

func (s *source) mapTensors() (*mapping, error) {
	m, err := s.mapBytes()
	if err != nil {
		return nil, err
	}
	err = m.read(func() (err error) {
		if m.File, err = safetensors.Parse(m.bytes); err == nil && !packed.Is(m.File) && s.scratch == nil {
			// With no checksums, only the stamp can show a change, and only from now on.
			m.file.Settle()
			m.File, err = safetensors.Parse(m.bytes)
		}
		return err
	})
	if err != nil {
		_ = m.unmap() // it could only repeat that the file changed
		return nil, err
	}
	return m, nil
}

// read calls f, which may touch the bytes, and fails if the file has changed.
func (m *mapping) read(f func() error) error {
	m.mu.RLock()
	defer m.mu.RUnlock()
	if m.bytes == nil {
		return os.ErrClosed
	}
	defer shed(m.bytes)()
	err := panics.Catch(f)
	if fault, ok := errors.AsType[memoryFault](err); ok && m.holdsLocked(fault.Addr()) {
		err = errUnreadable
	}
	return m.file.Verdict(err)
}

// A memoryFault is what the runtime panics with after SIGBUS or SIGSEGV.
type memoryFault interface {
	error
	Addr() uintptr
}

func (m *mapping) holdsLocked(address uintptr) bool {
	return address-uintptr(unsafe.Pointer(unsafe.SliceData(m.bytes))) < uintptr(len(m.bytes))
}

// unmap waits for reads, releases the file, and says if that has changed.
func (m *mapping) unmap() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.bytes == nil {
		return nil
	}
	defer m.file.Close()
	err := unix.Munmap(m.bytes)
	m.bytes = nil
	return m.file.Verdict(err)
}
