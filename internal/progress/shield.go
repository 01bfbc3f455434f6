package progress

import "github.com/millrace-hpc/millrace/internal/libmpi"

// A shield protects a call's buffers from the faults of MPI libraries, until its end is called.
// The zero shield does nothing. One that is kept for the next call spares that the lock on the table of guards.
type shield struct {
	guard  libmpi.RecvGuard // stops a message that is too long at the end of the buffer
	staged *staged          // nil unless a workaround calls for a copy
}

// staged holds the copies that MPI sees in place of the caller's buffers. A buffer with
// gaps is packed into a copy that has none, so copying back leaves the gaps as they were.
type staged struct {
	send, recv []byte
	to         libmpi.Buffer // the caller's buffer that recv stands in for
}

// stage returns memory that MPI can safely use in place of a buffer.
func (sh *shield) stage(bytes int) ([]byte, error) {
	if sh.staged == nil {
		sh.staged = new(staged)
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

// prepareRead changes b into the buffer that MPI should read.
func (sh *shield) prepareRead(b *libmpi.Buffer) (err error) {
	if !libmpi.MustStage(b.Bytes) {
		return nil
	}
	memory, err := sh.stage(b.Len())
	fill(memory, b)
	sh.staged.send, b.Bytes, b.Layout = memory, memory, nil
	return err
}

// prepareWrite changes b into the buffer that MPI should write. withContents makes a staged copy
// start with the buffer's contents, for a call in which MPI also reads it, or writes only a part.
func (sh *shield) prepareWrite(b *libmpi.Buffer, withContents bool) (err error) {
	if libmpi.MustStage(b.Bytes) {
		if err := sh.prepareLonger(b, 0); err != nil {
			return err
		}
		if withContents {
			fill(b.Bytes, &sh.staged.to)
		}
	}
	if b.Layout == nil { // MPI unpacks into a buffer with gaps, and stops at its end
		err = sh.guard.Set(b.Bytes)
	}
	return err
}

// prepareLonger changes b into a staged copy for MPI to write, which is longer by extra bytes.
// A message that reaches those bytes was too long, whether or not MPI says so.
func (sh *shield) prepareLonger(b *libmpi.Buffer, extra int) error {
	memory, err := sh.stage(b.Len() + extra)
	sh.staged.recv, sh.staged.to = memory, *b
	b.Bytes, b.Layout = memory, nil
	return err
}

// checkLength returns a truncation error if a message reached prepareLonger's extra bytes, and otherwise err.
func (sh *shield) checkLength(out *libmpi.Outcome, err error) error {
	if sh.staged == nil {
		return err
	}
	return sh.staged.checkLength(out, err)
}

func (s *staged) checkLength(out *libmpi.Outcome, err error) error {
	if holds := s.to.Len(); len(s.recv) > holds && received(out, err) > holds {
		return libmpi.ErrTruncated(holds)
	}
	return err
}

// end is called once MPI has finished with the buffers. If they were staged, it
// copies back the bytes that MPI has written, and frees the copies.
func (sh *shield) end(written int) {
	sh.guard.Clear()
	if sh.staged != nil {
		sh.staged.end(written)
		sh.staged = nil
	}
}

// discard is end for a shield that will not be used again.
func (sh *shield) discard(written int) {
	sh.end(written)
	sh.guard.Release()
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
