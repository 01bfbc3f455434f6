package keyed

// A call waits for a condition that Channel.mu guards. Whoever makes the condition
// true signals the call. Until then the call first spins, polling for frames
// itself, and then parks, holding no thread.

// awaitLocked waits until ready holds, the call is failed, or its context ends. If
// ready holds, it returns nil whatever else has happened. peer is the world rank that ready depends
// on, or AnyRank. ch.mu is released meanwhile.
func (c *Call) awaitLocked(peer int, ready func() bool) error {
	ch := c.ch
	spin := ch.poller != nil
	for c.peer = peer; !ready(); {
		if c.err != nil {
			return c.err
		}
		if err := c.ctx.Err(); err != nil {
			return err
		}
		if spin {
			c.signalled.Store(false)
			ch.mu.Unlock()
			spin = ch.poller.Spin(c.ctx, &c.signalled, c.collective())
			ch.mu.Lock()
		} else {
			c.parkLocked()
		}
	}
	c.peer = AnyRank
	return nil
}

// parkLocked blocks until the call is signalled or its context ends.
func (c *Call) parkLocked() {
	ch := c.ch
	if ch.config.OnPark != nil && c.peer != AnyRank && c.role == &noRole { // a call with a role may be answered in the background
		defer ch.config.OnPark(c.ctx, c.peer)()
	}
	c.parked = true
	ch.mu.Unlock()
	defer ch.poller.Unpark(ch.poller.Park())
	select {
	case <-c.wake:
		ch.mu.Lock()
	case <-c.ctx.Done():
		ch.mu.Lock()
		if !c.parked {
			<-c.wake // it was signalled too, and the token must not wake a later wait
		}
		c.parked = false
	}
}

// signalLocked makes the call check its condition again.
func (c *Call) signalLocked() {
	c.signalled.Store(true)
	if c.parked {
		c.parked = false
		c.ch.poller.Readied()
		c.wake <- struct{}{}
	}
}

// failLocked makes the call's waits return err, unless it has been failed already.
func (c *Call) failLocked(err error) {
	if c.err == nil {
		c.err = err
		c.signalLocked()
	}
}
