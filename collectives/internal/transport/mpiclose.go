package transport

// A communicator may be freed only when no message is left in flight on it. No rank can tell that
// alone, since it doesn't know who has sent to it. So each counts the frames and chunks that it has given to
// MPI, less those that it has had from MPI. Once all have stopped sending, these balances add up
// to what is still in flight. The protocol above does the adding, with frames that are marked Closing.

// EndSending makes the links between hosts drop every further chunk, and every frame that is not Closing.
func (p *Poller) EndSending() {
	if p != nil && p.mpi != nil {
		p.mpi.sendingEnded.Store(true)
	}
}

// Balance returns this rank's part in a sum over all ranks, which is positive for as long as
// MPI may hold a frame or chunk. Before EndSending it is 1, or 0 if no rank uses MPI.
func (p *Poller) Balance() int {
	switch {
	case p == nil || p.mpi == nil:
		return 0
	case !p.mpi.sendingEnded.Load():
		return 1
	}
	return int(p.mpi.balance.Load())
}

// EndReceiving says that nothing more is on its way to this rank. Close waits for that.
func (p *Poller) EndReceiving() {
	if p != nil && p.mpi != nil {
		p.mpi.receivingEnded.Store(true)
	}
}

// isCounted reports whether a message counts in the balance. Any other is Closing, or comes
// before one that counts, on the same link.
func isCounted(content int) bool { return content == tagFrame || content == tagChunk }

// admit counts a frame or chunk and reports true, unless it is to be dropped. It counts before
// it looks, so that a balance that is read after EndSending lacks nothing that will be sent.
func (m *mpiTransport) admit(vital bool) bool {
	m.balance.Add(1)
	if m.sendingEnded.Load() || !vital && m.failed.Load() {
		m.balance.Add(-1)
		return false
	}
	return true
}

// writeOff takes a message that will never arrive out of the balance.
func (m *mpiTransport) writeOff(what *message) {
	if isCounted(what.content) {
		m.balance.Add(-1)
	}
}

// drained reports, once Close has begun, whether nothing more can happen.
func (m *mpiTransport) drained() bool {
	ended := m.receivingEnded.Load()
	if ended {
		m.stopReceiving()
	}
	return m.finalized || ended && m.requests.Len() == 0 && !m.busy()
}
