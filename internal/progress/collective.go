package progress

import "github.com/millrace-hpc/millrace/internal/libmpi"

// A Collective is one collective call.
type Collective struct {
	libmpi.Collective
	// ReadsRecv says that MPI only reads Recv, as at the root of a broadcast.
	ReadsRecv bool
	// A reduction of more than Piece elements, of Unit bytes each, is made as
	// several calls to MPI, whose counts have 32 bits. A Piece of zero means no limit.
	Piece, Unit int
}

// lend gives the call the memory that MPI should see. Where it is in
// place, the buffer that MPI ignores lies within the other, and is left out.
func (c *Collective) lend(l *loan, call *libmpi.Collective) (err error) {
	if scatters := c.Kind == libmpi.Scatter || c.Kind == libmpi.Scatterv; c.InPlace && scatters {
		call.Recv = nil
	} else if c.InPlace {
		call.Send = nil
	}
	if !libmpi.MustStage(call.Send) && !libmpi.MustStage(call.Recv) { // the usual case, made short
		if !c.ReadsRecv {
			l.guard, err = libmpi.GuardRecv(call.Recv)
		}
		return err
	}
	send, recv := libmpi.Buffer{Bytes: call.Send}, libmpi.Buffer{Bytes: call.Recv}
	if c.ReadsRecv {
		err = l.lendToRead(&recv)
	} else if err = l.lendToRead(&send); err == nil {
		err = l.lendToWrite(&recv, true)
	}
	call.Send, call.Recv = send.Bytes, recv.Bytes
	return err
}

// eachPiece lends the buffers, and calls f with the collective or with each piece of a long reduction.
func (c *Collective) eachPiece(l *loan, piece *libmpi.Collective, f func() error) error {
	if err := c.lend(l, piece); err != nil {
		return err
	}
	for left := c.Count; c.Piece > 0 && left > c.Piece; piece.Count = left {
		piece.Count = c.Piece
		if err := f(); err != nil {
			return err
		}
		left -= c.Piece
		step := c.Piece * c.Unit
		piece.Send, piece.Recv = piece.Send[min(step, len(piece.Send)):], piece.Recv[min(step, len(piece.Recv)):]
	}
	return f()
}

// Run makes MPI's blocking call, which holds an OS thread until it returns. It uses c up.
func (c *Collective) Run(comm libmpi.Handle) error {
	var l loan
	written := len(c.Recv)
	err := c.eachPiece(&l, &c.Collective, func() error { return c.Collective.Run(comm) })
	if err != nil {
		written = 0
	}
	l.end(written)
	return err
}

func (c *Collective) written(err error) int {
	if err != nil {
		return 0
	}
	return len(c.Recv)
}

// Start starts the collective as the zero Request r, and tells the owner when
// it ends. With an error it may have started some pieces, and then ends when they do.
func (c *Collective) Start(r *Request, comm libmpi.Handle, owner Owner) error {
	var l loan
	var handles []libmpi.Handle
	if err := live.makeRoom(); err != nil {
		owner.Finish(Result{Err: err})
		return err
	}
	if !libmpi.BeginStart() {
		owner.Finish(Result{Err: libmpi.ErrFinalized})
		return libmpi.ErrFinalized
	}
	defer libmpi.EndStart()
	piece := c.Collective
	err := c.eachPiece(&l, &piece, func() error {
		handle, err := piece.Start(comm)
		if err == nil {
			handles = append(handles, handle)
		}
		return err
	})
	if len(handles) == 0 {
		l.end(0)
		owner.Finish(Result{Err: err})
	} else {
		r.adoptCollective(&collectiveState{Collective: *c, later: handles[1:], err: err}, handles[0], l, owner)
	}
	return err
}

// collectiveState is the part of a Request that only a collective needs.
type collectiveState struct {
	Collective
	later []libmpi.Handle // the pieces after the one that is being tested
	err   error           // the first of any piece
}
