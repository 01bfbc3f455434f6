package keyed

// Ranks close in waves over a binary tree, with rank 0 at its root:
//
//	     0         A wave goes up: a rank tells its parent once it has joined
//	   /   \       the wave itself, and each of its children has told it.
//	  1     2
//	 / \   / \     On the way it adds up a number from each rank.
//	3   4 5   6    The root then sends the sum down.
//
// A rank joins the first wave when it closes, and goes on answering and passing on frames. When that
// wave ends, all have closed, so it stops sending. The number is its [transport.Poller.Balance], and
// waves follow each other until the sum shows that MPI holds no more frames. That takes one
// wave on one host, and nearly always two between hosts.
//
// This is termination detection by counting messages, as in Mattern, "Algorithms for
// Distributed Termination Detection" (1987).

// A wave is what has reached this rank of the wave that is going up.
type wave struct {
	joined int // of this rank and its children
	sum    int
}

func (ch *Channel) children() (first, end int) {
	return min(2*ch.rank+1, ch.size), min(2*ch.rank+3, ch.size)
}

// joinWave adds the number of this rank, or the sum of one child and all the ranks below it.
func (ch *Channel) joinWave(number int) {
	first, end := ch.children()
	ch.mu.Lock()
	w := wave{ch.wave.joined + 1, ch.wave.sum + number}
	complete := w.joined == 1+end-first
	if ch.wave = w; complete {
		ch.wave = wave{}
	}
	ch.mu.Unlock()

	switch {
	case !complete:
	case ch.rank == 0:
		ch.endWave(w.sum)
	default:
		ch.sendWave((ch.rank-1)/2, frameWaveUp, w.sum)
	}
}

// endWave passes down the sum over all ranks, and joins the next wave if there is to be one.
func (ch *Channel) endWave(sum int) {
	for child, end := ch.children(); child < end; child++ {
		ch.sendWave(child, frameWaveDown, sum)
	}
	if sum > 0 {
		ch.poller.EndSending()
		ch.joinWave(ch.poller.Balance())
		return
	}
	ch.poller.EndReceiving()
	ch.mu.Lock()
	defer ch.mu.Unlock()
	ch.allClosed = true
	ch.changed.Broadcast()
}

// sendWave sends news of an abort first. A wave could otherwise overtake the
// flood, and let a rank close as if all had gone well.
func (ch *Channel) sendWave(to int, kind frameKind, sum int) {
	ch.mu.Lock()
	news := ch.abortNews
	ch.mu.Unlock()
	if news != nil {
		ch.send(ch.peer(to), &frame{header: header{kind: frameAbort, group: worldID}, payload: news})
	}
	ch.send(ch.peer(to), &frame{header: header{kind: kind, size: sum}})
}
