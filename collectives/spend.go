package collectives

import (
	"errors"
	"fmt"
	"strings"
)

// When a rank gives up a collective, messages of that call may still be on
// their way, and the next call on the key would take them for its own. So the
// key is spent, on every member.

type spentKey struct {
	err     error // what calls on the key fail with
	arrived bool  // this rank was in the call that was given up
}

type spentNotice struct {
	Rank     int // within the group
	Reason   string
	Deadline *DeadlineError // so that every rank names the same absentees
}

func (n spentNotice) error() error {
	if n.Deadline != nil {
		return fmt.Errorf("%w, because rank %d gave up: %w", ErrKeySpent, n.Rank, n.Deadline)
	}
	return fmt.Errorf("%w, because rank %d gave up: %s", ErrKeySpent, n.Rank, n.Reason)
}

// spend spends the call's key, and tells the other members unless somebody has.
func (c *call) spend(reason error) {
	ch, g := c.ch, c.key.group
	n := spentNotice{Rank: g.rank, Reason: reason.Error()}
	n.Deadline, _ = errors.AsType[*DeadlineError](reason)
	ch.mu.Lock()
	news := ch.spendLocked(c.address(), n) && ch.aborted == nil && g.conflict == nil
	ch.mu.Unlock()
	if !news {
		return
	}
	f := c.frame(frameSpent)
	f.payload = encodeNotice(n)
	for rank := range g.size {
		if rank != g.rank {
			ch.send(g.worldRank(rank), f)
		}
	}
}

func (ch *channel) onSpent(f *frame) {
	n := decodeNotice[spentNotice](f)
	ch.mu.Lock()
	defer ch.mu.Unlock()
	ch.spendLocked(f.address(), n)
}

// spendLocked reports whether the key was good until now.
func (ch *channel) spendLocked(at address, n spentNotice) bool {
	if ch.spent[at] != nil {
		return false
	}
	spent := &spentKey{err: n.error()}
	at.key = strings.Clone(at.key)
	ch.spent[at] = spent
	if box := ch.boxes[at]; box != nil {
		for m := box.pop(AnyRank); m != nil; m = box.pop(AnyRank) {
			if m.inbound != nil {
				delete(ch.offers, m.offerID())
			}
		}
		for _, c := range box.calls {
			spent.arrived = true
			c.failLocked(spent.err)
		}
		ch.tidyBoxLocked(box)
	}
	return true
}
