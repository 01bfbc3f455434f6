package keyed

import (
	"slices"
	"time"
)

// An answer says where one rank is, for a [census].
type answer struct {
	Arrived bool
	Waiting []CallInfo // if it has not arrived, up to maxWaiting of the calls that it is in instead
}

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

// note adds one rank's answer, or its silence.
func (d *Diagnosis) note(rank int, answered bool, a answer) {
	if a.Arrived {
		return
	}
	d.Missing = append(d.Missing, rank)
	if !answered {
		d.Silent = append(d.Silent, rank)
	}
	if len(a.Waiting) > 0 {
		d.Waiting[rank] = a.Waiting
	}
}

// answerLocked says whether this rank has arrived at a key, and if not, where it is.
func (ch *Channel) answerLocked(at address) (a answer) {
	if spent := ch.spent[at]; spent != nil {
		a.Arrived = spent.arrived
	} else if box := ch.boxes[at]; box != nil && at.collective {
		a.Arrived = len(box.calls) > 0
	}
	for _, c := range ch.calls {
		if a.Arrived || len(a.Waiting) == maxWaiting {
			return a
		}
		if !c.idle() {
			a.Waiting = append(a.Waiting, c.describe())
		}
	}
	for _, e := range ch.expired {
		recent := time.Since(e.at) < ch.config.CensusTime
		if recent && !a.Arrived && len(a.Waiting) < maxWaiting && !slices.Contains(a.Waiting, e.CallInfo) {
			a.Waiting = append(a.Waiting, e.CallInfo)
		}
	}
	return a
}
