package progress

import "github.com/millrace-hpc/millrace/internal/libmpi"

// A Collective is one collective call.
type Collective struct {
	libmpi.Collective
	// ReadsRecv says that MPI only reads Recv, as at the root of a broadcast.
	ReadsRecv bool
	// MPI's counts have 32 bits. So a reduction of more than Piece elements is made as several
	// calls to MPI. Unit is the bytes in an element. A Piece of zero means no limit.
	Piece, Unit int
}

// prepare gives the call the memory that MPI should see. In a call that works in
// place, MPI ignores one buffer, which lies within the other and so is left out.
func (c *Collective) prepare(sh *shield, call *libmpi.Collective) (err error) {
	if scatters := c.Kind == libmpi.Scatter || c.Kind == libmpi.Scatterv; c.InPlace && scatters {
		call.Recv = nil
	} else if c.InPlace {
		call.Send = nil
	}
	if !libmpi.MustStage(call.Send) && !libmpi.MustStage(call.Recv) { // the usual case, with no copies
		if !c.ReadsRecv {
			err = sh.guard.Set(call.Recv)
		}
		return err
	}
	send, recv := libmpi.Buffer{Bytes: call.Send}, libmpi.Buffer{Bytes: call.Recv}
	if c.ReadsRecv {
		err = sh.prepareRead(&recv)
	} else if err = sh.prepareRead(&send); err == nil {
		err = sh.prepareWrite(&recv, true)
	}
	call.Send, call.Recv = send.Bytes, recv.Bytes
	return err
}

// eachPiece prepares the buffers, and calls f once, or for a long reduction once for
// each piece. Before each call it sets piece to the arguments for MPI.
func (c *Collective) eachPiece(sh *shield, piece *libmpi.Collective, f func() error) error {
	if err := c.prepare(sh, piece); err != nil {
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

// A Caller makes the blocking collectives of a communicator, one at a time. The zero Caller is ready.
type Caller struct {
	pacer  pacer
	shield shield
}

// Run makes MPI's blocking call, which holds an OS thread until it returns. It changes c, which can't be used again.
func (caller *Caller) Run(c *Collective, comm libmpi.Handle) (err error) {
	caller.pacer.step(len(c.Send) + len(c.Recv))
	sh, written := &caller.shield, len(c.Recv)
	if c.Piece > 0 {
		err = c.eachPiece(sh, &c.Collective, func() error { return c.Run(comm) })
	} else if err = c.prepare(sh, &c.Collective); err == nil {
		err = c.Run(comm)
	}
	if err != nil {
		written = 0
	}
	sh.end(written)
	return err
}

// Close follows the last Run.
func (caller *Caller) Close() { caller.shield.discard(0) }

func (c *Collective) written(err error) int {
	if err != nil {
		return 0
	}
	return len(c.Recv)
}

// Start starts the collective in r, which must be zero, and tells the owner when it ends.
// Even if it returns an error, some pieces may have started, and r then ends when they do.
func (c *Collective) Start(r *Request, comm libmpi.Handle, owner Owner, label Label) error {
	var sh shield
	var handles []libmpi.Handle
	if err := live.makeRoom(); err != nil {
		r.End(Result{Err: err}, owner, label)
		return err
	}
	if !libmpi.BeginStart() {
		r.End(Result{Err: libmpi.ErrFinalized}, owner, label)
		return libmpi.ErrFinalized
	}
	defer libmpi.EndStart()
	defer sh.discard(0)
	piece := c.Collective
	err := c.eachPiece(&sh, &piece, func() error {
		handle, err := piece.Start(comm)
		if err == nil {
			handles = append(handles, handle)
		}
		return err
	})
	if len(handles) == 0 {
		r.End(Result{Err: err}, owner, label)
	} else {
		r.begun = true
		r.adoptCollective(&collectiveState{Collective: *c, later: handles[1:], err: err}, handles[0], &sh, owner, label)
	}
	return err
}

// collectiveState is the part of a Request that only a collective needs.
type collectiveState struct {
	Collective
	later []libmpi.Handle // the pieces after the one that is being tested
	err   error           // the first error of any piece
}
