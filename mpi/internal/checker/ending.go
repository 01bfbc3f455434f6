package checker

// The steps by which a job ends with nothing unchecked, in their order.

// Return says that this rank's function has returned.
func (c *Checker) Return() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.returned = true
}

// Flush sends what it can of the logs, and reports whether every message has been taken.
func (c *Checker) Flush() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return (c.outbox.shut || c.sendLogs()) && c.outbox.prune()
}

// Doubts follows a Flush on every rank. All is well if the ranks' results add up to zeros.
func (c *Checker) Doubts() (findings, balance uint64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.found != nil || c.judge.held != nil {
		findings = 1
	}
	balance = c.sweptBalance
	for _, l := range c.logs {
		balance += l.balance()
	}
	return findings, balance
}

// Conclude has rank 0 take a last survey if there are doubts, and reports whether that is over. balance is their sum.
func (c *Checker) Conclude(balance uint64) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.judge.concluding {
		c.judge.concluding, c.judge.lastBalance = true, balance
		c.begin(question{Last: true})
	}
	return c.survey.current == nil
}

// Shut stops all further messages. A Flush on every rank then leaves none under way.
func (c *Checker) Shut() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.outbox.shut = true
}
