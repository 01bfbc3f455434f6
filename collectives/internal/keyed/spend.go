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

// spend spends the call's key, and tells the other members unless they know.
func (c *Call) spend(reason error) {
	ch, g := c.ch, c.group
	why := Spent{Rank: g.rank, Reason: reason.Error()}
	why.Deadline, _ = errors.AsType[*Diagnosis](reason)
	ch.mu.Lock()
	news := ch.spendLocked(c.address(), why) && ch.aborted == nil && g.conflict == nil
	ch.mu.Unlock()
	if !news {
		return
	}
	f := c.frame(frameSpent)
	f.payload = encodeNotice(why)
	for rank := range g.size {
		if rank != g.rank {
			ch.send(g.worldRank(rank), f)
		}
	}
}

func (ch *Channel) onSpent(f *frame) {
	why := decodeNotice[Spent](f)
	ch.mu.Lock()
	defer ch.mu.Unlock()
	ch.spendLocked(f.address(), why)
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
		for m := box.pop(AnyRank); m != nil; m = box.pop(AnyRank) {
			if !m.eager() {
				delete(ch.receiving, m.rendezvousID())
			}
		}
		for _, c := range box.calls {
			spent.arrived = true
			c.failLocked(&spent.Spent)
		}
		ch.dropBoxIfEmptyLocked(box)
	}
	return true
}
