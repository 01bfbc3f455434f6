package keyed

import (
	"slices"
	"time"
)

// maxWaiting is the most calls that one rank lists in a [census].
const maxWaiting = 8

// An expiredCall has recently ended at its deadline. Ranks that share a deadline all ask
// about each other just as they give up, so an answer still lists such a call as waiting.
type expiredCall struct {
	CallInfo
	at time.Time
}

// diagnoseDeadline explains why the call is still waiting. Only a collective takes a census. A send
// or a receive knows whom it waits for, and asking would make it overrun a short deadline.
func (c *Call) diagnoseDeadline() *Diagnosis {
	defer c.rememberExpired()
	switch {
	case c.collective():
		return c.group.takeCensus(c.key, c.signature, c.began, true)
	case c.signature.Root == AnyRank:
		return c.role.diagnosis()
	}
	return &Diagnosis{Missing: []int{int(c.signature.Root)}}
}

func (c *Call) rememberExpired() {
	ch, info := c.ch, c.describe()
	if c.idle() {
		return
	}
	ch.mu.Lock()
	defer ch.mu.Unlock()
	ch.expired = slices.DeleteFunc(ch.expired, func(e expiredCall) bool { return e.CallInfo == info })
	ch.expired = append(ch.expired[max(len(ch.expired)+1-maxWaiting, 0):], expiredCall{info, time.Now()})
}

// arrivedLocked reports whether this rank has arrived at a key.
func (ch *Channel) arrivedLocked(at address) bool {
	if spent := ch.spent[at]; spent != nil {
		return spent.arrived
	}
	box := ch.boxes[at]
	return box != nil && at.collective && len(box.calls) > 0
}

// waitingLocked returns up to maxWaiting of the calls that this rank is in.
func (ch *Channel) waitingLocked() (calls []CallInfo) {
	for _, c := range ch.calls {
		if len(calls) == maxWaiting {
			break
		}
		if !c.idle() {
			calls = append(calls, c.describe())
		}
	}
	for _, e := range ch.expired {
		recent := time.Since(e.at) < ch.config.CensusTime
		if recent && len(calls) < maxWaiting && !slices.Contains(calls, e.CallInfo) {
			calls = append(calls, e.CallInfo)
		}
	}
	return calls
}
