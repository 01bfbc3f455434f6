package transport

import "sync"

// Local returns a link to a rank of this process, which any number of ranks may
// share. It delivers each frame on the sender's goroutine.
func Local(to Receiver) Link { return &localLink{to} }

type localLink struct{ to Receiver }

func (l *localLink) Send(f Frame) { l.to.Deliver(f) }

func (*localLink) Lend(data []byte, _ bool) Loan { return &localLoan{data: data} }

// Limits has no sizes for a stream, since Lend never fails.
func (*localLink) Limits() Limits { return Limits{Eager: 32 << 10} }

type localLoan struct {
	mu    sync.Mutex // guards ended, and reading data
	data  []byte
	ended bool
}

// Read holds the lock for one piece at a time, so that Reclaim never waits long.
func (l *localLoan) Read(to Sink) (bool, error) {
	for at, size := 0, len(to.Bytes); at < size; at += pieceSize {
		l.mu.Lock()
		if !l.ended {
			to.Put(at, l.data[at:min(at+pieceSize, size)])
		}
		l.mu.Unlock()
	}
	return l.end(), nil
}

func (l *localLoan) Reclaim() bool { return l.end() }

// end reports whether the loan was open until now.
func (l *localLoan) end() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	open := !l.ended
	l.data, l.ended = nil, true
	return open
}
