package vars

import (
	"errors"
	"fmt"
	"os"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/millrace-hpc/millrace/internal/fileio/atomicfile"
	"github.com/millrace-hpc/millrace/internal/raw"
)

// A spill is a scratch file for the pushes that a server has no room for. Making
// them wait instead would hang a program that pushes all its variables, and only
// then tells the owner to collect them. The zero spill is ready.
type spill struct {
	mu      sync.Mutex // guards the rest
	file    *os.File   // nil while it holds nothing
	end     int64
	extents int
	closed  bool
}

// An extent is the place of one encoded message in the file.
type extent struct {
	file   *os.File
	offset int64
	bytes  int
}

func (s *spill) write(words []int) (*extent, error) {
	e, err := s.reserve(len(raw.Bytes(words)))
	if err != nil {
		return nil, err
	}
	if _, err := e.file.WriteAt(raw.Bytes(words), e.offset); err != nil {
		s.free(e)
		return nil, atomicfile.ScratchError("", err)
	}
	return e, nil
}

func (s *spill) reserve(bytes int) (_ *extent, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return nil, ErrStopped
	}
	if s.file == nil {
		if s.file, err = atomicfile.Scratch(""); err != nil {
			return nil, err
		}
	}
	e := &extent{s.file, s.end, bytes}
	s.end += int64(bytes)
	s.extents++
	return e, nil
}

// restore gives each push that was spilled its value back.
func (s *spill) restore(pushes []request) (err error) {
	for i, p := range pushes {
		if p.spilled == nil {
			continue
		}
		words := make([]int, p.spilled.bytes/raw.Size[int]())
		if _, failed := p.spilled.file.ReadAt(raw.Bytes(words), p.spilled.offset); errors.Is(failed, os.ErrClosed) {
			err = ErrStopped
		} else if failed != nil {
			err = fmt.Errorf("reading rank %d's push from %w", p.peer, atomicfile.ScratchError("", failed))
		} else {
			pushes[i].value = decode(words).value
		}
		s.free(p.spilled)
	}
	return err
}

func (s *spill) free(e *extent) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.extents--; s.closed {
		return
	}
	if s.extents > 0 {
		// A file system without holes gets the space back when the file is empty.
		_ = unix.Fallocate(int(s.file.Fd()), unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, e.offset, int64(e.bytes))
		return
	}
	s.file.Close()
	s.file, s.end = nil, 0
}

func (s *spill) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed = true; s.file != nil {
		s.file.Close()
	}
}
