package keyed

import (
	"errors"
	"strings"
)

// When a rank gives up a collective, messages of that call may still be on their
// way, and the next collective on the key would take them for its own. So the key
// is spent, on every member: collectives on it fail, now and from now on.

type spentKey struct {
	Spent        // what calls on the key fail with
	arrived bool // this rank was in the call that was given up
}

type spentNotice struct {
	Spent
	Members []int `json:",omitempty"` // the group's world ranks
}

// spend spends the call's key, and tells the other members unless they know.
func (c *Call) spend(reason error) {
	ch, g := c.ch, c.group
	why := Spent{Rank: g.rank, Reason: reason.Error(), Closed: errors.Is(reason, ErrClosed)}
	why.Deadline, _ = errors.AsType[*Diagnosis](reason)
	ch.mu.Lock()
	if g.abortedLocked() != nil || !ch.spendLocked(c.address(), why) || g.conflict != nil {
		ch.mu.Unlock()
		return
	}
	f := c.frame(frameSpent)
	f.payload = encodeNotice(spentNotice{why, g.worldRanks})
	ch.announceAndUnlock(announcement{g.roster, f})
}

func (ch *Channel) onSpent(f *frame) {
	ch.mu.Lock()
	if ch.spent[f.address()] != nil {
		ch.mu.Unlock()
		return
	}
	n := decodeNotice[spentNotice](f)
	ch.spendLocked(f.address(), n.Spent)
	ch.announceAndUnlock(announcement{ch.rosterOf(n.Members), f})
}

// spendLocked discards the key's messages and fails its call. It reports whether
// the key was good until now.
func (ch *Channel) spendLocked(at address, why Spent) bool {
	if ch.spent[at] != nil {
		return false
	}
	spent := &spentKey{Spent: why}
	at.key = strings.Clone(at.key)
	ch.spent[at] = spent
	if box := ch.boxes[at]; box != nil {
		for _, c := range box.calls {
			spent.arrived = true
			c.failLocked(&spent.Spent)
		}
		ch.emptyLocked(box)
	}
	return true
}
