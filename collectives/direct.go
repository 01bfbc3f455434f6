package collectives

import "sync"

// A directLink reaches a rank in the same process, by delivering on the
// sender's goroutine.
type directLink struct{ to *channel }

func (l directLink) send(f frame) { l.to.deliver(&f) }

func (directLink) limits() limits { return limits{eager: 32 << 10} }

type directLoan struct {
	mu    sync.Mutex // guards ended, and reading data
	data  []byte
	ended bool
}

// end reports whether this call was the one that ended the loan.
func (l *directLoan) end() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	first := !l.ended
	l.data, l.ended = nil, true
	return first
}

func (directLink) lend(offer *frame, data []byte) func() bool {
	offer.loan = &directLoan{data: data}
	return offer.loan.end
}

// take holds the lock for one piece at a time, so that revoking is prompt.
func (directLink) take(offer *frame, to sink) (bool, error) {
	l := offer.loan
	for at := 0; at < offer.size; at += pieceSize {
		l.mu.Lock()
		if !l.ended {
			to.write(at, l.data[at:min(at+pieceSize, offer.size)])
		}
		l.mu.Unlock()
	}
	return l.end(), nil
}
