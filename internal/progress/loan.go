package progress

import "github.com/millrace-hpc/millrace/internal/libmpi"

// A loan is what must be undone once MPI has finished with a call's buffers.
type loan struct {
	guard  libmpi.RecvGuard
	staged *staged // nil unless a workaround calls for a copy
}

// staged holds the copies that MPI sees in place of the caller's buffers. The
// copy of a buffer with gaps has none, so that what lies in them is left alone.
type staged struct {
	send, recv []byte
	to         libmpi.Buffer // the caller's buffer that recv stands in for
}

// stage returns memory that is safe to lend in place of a buffer.
func (l *loan) stage(bytes int) ([]byte, error) {
	if l.staged == nil {
		l.staged = new(staged)
	}
	return libmpi.Malloc(bytes)
}

func fill(memory []byte, from *libmpi.Buffer) {
	if from.Layout != nil {
		from.Layout.Pack(memory, from.Bytes)
	} else {
		copy(memory, from.Bytes)
	}
}

// lendToRead changes b into the buffer that MPI should read.
func (l *loan) lendToRead(b *libmpi.Buffer) (err error) {
	if !libmpi.MustStage(b.Bytes) {
		return nil
	}
	memory, err := l.stage(b.Len())
	fill(memory, b)
	l.staged.send, b.Bytes, b.Layout = memory, memory, nil
	return err
}

// lendToWrite changes b into the buffer that MPI should write. If MPI also reads
// it, or may write only a part, a copy must start with the buffer's contents.
func (l *loan) lendToWrite(b *libmpi.Buffer, withContents bool) (err error) {
	if libmpi.MustStage(b.Bytes) {
		if err := l.lendWithSpareRoom(b, 0); err != nil {
			return err
		}
		if withContents {
			fill(b.Bytes, &l.staged.to)
		}
	}
	if b.Layout == nil { // MPI unpacks into a buffer with gaps, and stops at its end
		l.guard, err = libmpi.GuardRecv(b.Bytes)
	}
	return err
}

// lendWithSpareRoom changes b into a copy for MPI to write, which is longer by some bytes.
func (l *loan) lendWithSpareRoom(b *libmpi.Buffer, spare int) error {
	memory, err := l.stage(b.Len() + spare)
	l.staged.recv, l.staged.to = memory, *b
	b.Bytes, b.Layout = memory, nil
	return err
}

// checkLength adds to the error of a receive that of a message which reached the spare room.
func (l *loan) checkLength(out *libmpi.Outcome, err error) error {
	if l.staged == nil {
		return err
	}
	return l.staged.checkLength(out, err)
}

func (s *staged) checkLength(out *libmpi.Outcome, err error) error {
	if holds := s.to.Len(); len(s.recv) > holds && received(out, err) > holds {
		return libmpi.ErrTruncated(holds)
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
		if filled := s.recv[:min(written, len(s.recv))]; s.to.Layout != nil {
			s.to.Layout.Unpack(s.to.Bytes, filled)
		} else {
			copy(s.to.Bytes, filled)
		}
		libmpi.FreeMalloc(s.recv)
	}
	if s.send != nil {
		libmpi.FreeMalloc(s.send)
	}
}
