package progress

import "github.com/millrace-hpc/millrace/internal/libmpi"

// A loan is what must be undone once MPI has finished with a call's buffers.
type loan struct {
	guard  libmpi.RecvGuard
	staged *staged // nil unless a workaround calls for a copy
}

// staged holds the copies that MPI sees in place of the caller's buffers.
type staged struct {
	send, recv []byte
	to         []byte // the caller's buffer that recv stands in for
}

// stage returns memory that is safe to lend in place of a buffer.
func (l *loan) stage(bytes int) ([]byte, error) {
	if l.staged == nil {
		l.staged = new(staged)
	}
	return libmpi.Malloc(bytes)
}

// lendToRead returns the memory that MPI should read a buffer from.
func (l *loan) lendToRead(buffer []byte) ([]byte, error) {
	if !libmpi.MustStage(buffer) {
		return buffer, nil
	}
	memory, err := l.stage(len(buffer))
	copy(memory, buffer)
	l.staged.send = memory
	return memory, err
}

// lendToWrite returns the memory that MPI should write for a buffer. If MPI
// also reads it, or may write only a part, it must start with the buffer's contents.
func (l *loan) lendToWrite(buffer []byte, withContents bool) (memory []byte, err error) {
	if memory = buffer; libmpi.MustStage(buffer) {
		if memory, err = l.stage(len(buffer)); err != nil {
			return nil, err
		}
		if withContents {
			copy(memory, buffer)
		}
		l.staged.recv, l.staged.to = memory, buffer
	}
	l.guard, err = libmpi.GuardRecv(memory)
	return memory, err
}

// lendWithSpareRoom is lendToWrite for a receive whose buffer MPI must find longer by some bytes.
func (l *loan) lendWithSpareRoom(buffer []byte, spare int) ([]byte, error) {
	memory, err := l.stage(len(buffer) + spare)
	l.staged.recv, l.staged.to = memory, buffer
	return memory, err
}

// checkLength adds to the error of a receive that of a message which reached the spare room.
func (l *loan) checkLength(out *libmpi.Outcome, err error) error {
	if s := l.staged; s != nil && len(s.recv) > len(s.to) && received(out, err) > len(s.to) {
		return libmpi.ErrTruncated(len(s.to))
	}
	return err
}

// end follows MPI's last use of the memory, of which it has written some bytes.
func (l *loan) end(written int) {
	l.guard.Release()
	if l.staged != nil {
		l.staged.end(written)
	}
	*l = loan{}
}

func (s *staged) end(written int) {
	if s.recv != nil {
		copy(s.to, s.recv[:min(written, len(s.recv))])
		libmpi.FreeMalloc(s.recv)
	}
	if s.send != nil {
		libmpi.FreeMalloc(s.send)
	}
}
