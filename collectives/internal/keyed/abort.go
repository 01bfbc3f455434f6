package keyed

import (
	"cmp"
	"errors"

	"github.com/millrace-hpc/millrace/internal/panics"
)

// An abortNotice is as much of an abort's cause as reaches the other ranks.
type abortNotice struct {
	Rank     int
	Members  []int `json:",omitempty"` // the group's world ranks
	Text     string
	ExitCode *int
}

// An exitCause stands for another rank's error that had an exit code.
type exitCause struct {
	error
	code int
}

func (e exitCause) ExitCode() int { return e.code }

// Fail aborts the channel: every pending and later call, on every rank, fails with
// an [Abort]. It waits for nobody. A rank keeps the first cause that it learns of.
func (ch *Channel) Fail(cause error) { ch.fail(worldID, ch.rosterOf(nil), cause) }

// Fail is [Channel.Fail] for the calls of this group and of those made from it.
func (g *Group) Fail(cause error) { g.ch.fail(g.id, g.roster, cause) }

func (ch *Channel) fail(group uint64, members roster, cause error) {
	n := abortNotice{Rank: ch.rank, Members: members.worldRanks, Text: cause.Error()}
	var coded interface{ ExitCode() int }
	if errors.As(cause, &coded) {
		n.ExitCode = new(coded.ExitCode())
	}
	f := &frame{header: header{kind: frameAbort, group: group}, payload: encodeNotice(n)}
	ch.abort(f, members, &Abort{Rank: ch.rank, Cause: cause})
}

// guard runs f, and aborts the channel if it panics. Every goroutine that the
// channel starts runs under it.
func (ch *Channel) guard(f func()) {
	if err := panics.Catch(func() error { f(); return nil }); err != nil {
		ch.Fail(err)
	}
}

func (ch *Channel) onAbort(f *frame) {
	ch.mu.Lock()
	known := ch.hasFailedLocked(f.group)
	ch.mu.Unlock()
	if known {
		return
	}
	n := decodeNotice[abortNotice](f)
	cause := errors.New(n.Text)
	if n.ExitCode != nil {
		cause = exitCause{cause, *n.ExitCode}
	}
	ch.abort(f, ch.rosterOf(n.Members), &Abort{Rank: n.Rank, Cause: cause})
}

func (ch *Channel) hasFailedLocked(group uint64) bool {
	return ch.aborted != nil || ch.failed[group] != nil
}

// abort fails the frame's group and passes the frame on, unless that has been done.
func (ch *Channel) abort(f *frame, members roster, abort *Abort) {
	ch.mu.Lock()
	if ch.hasFailedLocked(f.group) {
		ch.mu.Unlock()
		return
	}
	if f.group == worldID {
		ch.aborted = abort
	} else {
		ch.failGroupLocked(f.group, abort)
	}
	for _, c := range ch.calls {
		if aborted := c.group.abortedLocked(); aborted != nil {
			c.failLocked(aborted)
		}
	}
	ch.announceAndUnlock(members, f)
}

// failGroupLocked marks a group and its descendants, and discards their messages.
func (ch *Channel) failGroupLocked(id uint64, abort *Abort) {
	ch.failed[id] = abort
	for _, box := range ch.boxes {
		if box.group == id {
			ch.emptyLocked(box)
		}
	}
	for _, g := range ch.groups {
		if g.parent.id == id && ch.failed[g.id] == nil {
			ch.failGroupLocked(g.id, abort)
		}
	}
}

// Aborted returns why the group has failed, alone or with the channel, or nil.
func (g *Group) Aborted() *Abort {
	g.ch.mu.Lock()
	defer g.ch.mu.Unlock()
	return g.abortedLocked()
}

func (g *Group) abortedLocked() *Abort { return cmp.Or(g.ch.failed[g.id], g.ch.aborted) }

// Aborted returns the first abort that the rank knows of, or nil.
func (ch *Channel) Aborted() *Abort {
	ch.mu.Lock()
	defer ch.mu.Unlock()
	return ch.aborted
}
