package keyed

// Close fails this rank's calls with [ErrClosed], and releases its endpoint. If
// other ranks are in other processes, it first waits for all of them to close, or
// for an abort. It returns the [Abort] if there was one. Calling it again returns
// the same.
func (ch *Channel) Close() error {
	ch.closeOnce.Do(func() {
		watchedBy := ch.endCalls()
		close(ch.stopWatch)
		ch.watchers.Wait()
		for _, p := range watchedBy {
			ch.send(p, &frame{header: header{kind: frameClosed}})
		}
		if ch.remote {
			ch.awaitOthers()
		}
		ch.awaitChange(func() bool { return ch.announcing == 0 })
		ch.closeErr = ch.poller.Close(func() bool { return ch.Aborted() != nil })
		if aborted := ch.Aborted(); aborted != nil {
			ch.closeErr = aborted
		}
	})
	return ch.closeErr
}

// endCalls refuses new calls, fails those in progress, and waits until they have
// ended. It returns the peers that have asked to be told.
func (ch *Channel) endCalls() (watchedBy []*peer) {
	ch.mu.Lock()
	defer ch.mu.Unlock()
	ch.closing = true
	for _, c := range ch.calls {
		c.failLocked(ErrClosed)
	}
	for len(ch.calls) > 0 {
		ch.changed.Wait()
	}
	ch.closed = true
	return ch.watchedBy
}

// awaitOthers waits until every rank has closed, or one has aborted. After an
// abort, the waves go on in the background for as long as the poller does.
func (ch *Channel) awaitOthers() {
	defer ch.poller.Unpark(ch.poller.Park())
	ch.guard(func() { ch.joinWave(ch.poller.Balance()) })
	ch.awaitChange(func() bool { return ch.aborted != nil || ch.allClosed })
}

// awaitChange waits until ready holds, checking each time that ch.changed is signalled.
func (ch *Channel) awaitChange(ready func() bool) {
	ch.mu.Lock()
	defer ch.mu.Unlock()
	for !ready() {
		ch.changed.Wait()
	}
}
