package infile

import (
	"errors"
	"fmt"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/millrace-hpc/millrace/internal/fileio/packed"
	"github.com/millrace-hpc/millrace/internal/fileio/safetensors"
	"github.com/millrace-hpc/millrace/internal/fileio/stamp"
	"github.com/millrace-hpc/millrace/internal/memory/bytesize"
	"github.com/millrace-hpc/millrace/internal/panics"
)

// ErrUnreadable reports a fault in a mapping.
var ErrUnreadable = errors.New("part of the file can no longer be read: it has shrunk, or its storage has failed")

// A Mapping is a file in memory. It outlives its Source.
//
// Its bytes change when the file does, and fault when the file shrinks. So they
// are touched only within Read, and only copies reach a caller: a fault in
// MPI, in CUDA or in a caller's code would end the process.
type Mapping struct {
	*safetensors.File // or nil, for another format
	Path              string
	Stored            *stamp.File
	Bytes             []byte
}

// NewMapping takes ownership of a regular file.
func NewMapping(path string, file *stamp.File) (m *Mapping, err error) {
	if file.Size() == 0 {
		err = errors.New("it is empty")
	} else {
		m = &Mapping{Path: path, Stored: file}
		m.Bytes, err = unix.Mmap(int(file.Fd()), 0, int(file.Size()), unix.PROT_READ, unix.MAP_PRIVATE)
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

// Map maps the plain bytes, from a scratch file if need be.
func (s *Source) Map() (*Mapping, error) {
	file, err := s.seekable()
	if err == nil {
		file, err = file.Dup()
	}
	if err != nil {
		return nil, err
	}
	return NewMapping(s.name, file)
}

// Settle waits until a write to a source's mapping would show in its stamp. A file with no checksums has no other guard.
func (s *Source) Settle(m *Mapping) {
	if s.scratch == nil {
		m.Stored.Settle()
	}
}

// MapTensors is Map for a safetensors file, whose header it parses.
func (s *Source) MapTensors() (*Mapping, error) {
	m, err := s.Map()
	if err != nil {
		return nil, err
	}
	err = m.Read(func() (err error) {
		if m.File, err = safetensors.Parse(m.Bytes); err == nil && !packed.Is(m.File) {
			s.Settle(m)
			m.File, err = safetensors.Parse(m.Bytes) // since only changes from now on will show
		}
		return err
	})
	if err != nil {
		_ = m.Unmap() // it could only repeat that the file changed
		return nil, err
	}
	return m, nil
}

// Read calls f, which may touch the bytes, and fails if the file has changed.
func (m *Mapping) Read(f func() error) error {
	defer shed(m.Bytes)()
	err := panics.Catch(f)
	if fault, ok := errors.AsType[memoryFault](err); ok && m.holds(fault.Addr()) {
		err = ErrUnreadable
	}
	return m.Stored.Verdict(err)
}

// A memoryFault is what the runtime panics with after SIGBUS or SIGSEGV.
type memoryFault interface {
	error
	Addr() uintptr
}

func (m *Mapping) holds(address uintptr) bool {
	return address-uintptr(unsafe.Pointer(unsafe.SliceData(m.Bytes))) < uintptr(len(m.Bytes))
}

// Unmap releases the file, and says if that has changed. It must be the last call, and follow every Read.
func (m *Mapping) Unmap() error {
	defer m.Stored.Close()
	return m.Stored.Verdict(unix.Munmap(m.Bytes))
}
