package keyed

import "slices"

// Close fails this rank's calls with [ErrClosed], and releases its endpoint. If
// other ranks are in other processes, it first waits for all of them to close, or
// for an abort. It returns the [Abort] if there was one. Calling it again returns
// the same.
func (ch *Channel) Close() error {
	ch.closeOnce.Do(func() {
		ch.endCalls()
		close(ch.stopWatch)
		ch.watchers.Wait()
		ch.awaitAbortSent()
		ch.sendToOthers(&frame{header: header{kind: frameClosed}})
		if ch.poller != nil {
			ch.awaitOthers()
			ch.awaitAbortSent()
			ch.closeErr = ch.poller.Close(func() bool { return ch.Aborted() != nil })
		}
		if aborted := ch.Aborted(); aborted != nil {
			ch.closeErr = aborted
		}
	})
	return ch.closeErr
}

// endCalls refuses new calls, fails those in progress, and waits until they have ended.
func (ch *Channel) endCalls() {
	ch.mu.Lock()
	defer ch.mu.Unlock()
	ch.closing = true
	for _, c := range ch.calls {
		c.failLocked(ErrClosed)
	}
	for len(ch.calls) > 0 {
		ch.changed.Wait()
	}
	ch.closed[ch.rank] = true
}

// awaitOthers waits until every rank has closed, or one has aborted. Meanwhile this
// rank still answers inquiries.
func (ch *Channel) awaitOthers() {
	defer ch.poller.Unpark(ch.poller.Park())
	ch.mu.Lock()
	defer ch.mu.Unlock()
	for ch.aborted == nil && slices.Contains(ch.closed, false) {
		ch.changed.Wait()
	}
}

func (ch *Channel) onClosed(f *frame) {
	ch.mu.Lock()
	defer ch.mu.Unlock()
	ch.closed[f.from] = true
	ch.changed.Broadcast()
}
