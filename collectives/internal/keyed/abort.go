package keyed

import (
	"cmp"
	"errors"
	"maps"

	"github.com/millrace-hpc/millrace/internal/panics"
)

// An abortNotice tells other ranks of an abort. Of its cause, only the text and the exit code travel.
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
func (ch *Channel) Fail(cause error) { ch.fail(worldID, nil, cause) }

// Fail is [Channel.Fail] for the calls of this group and of those made from it.
func (g *Group) Fail(cause error) { g.ch.fail(g.id, g.worldRanks, cause) }

func (ch *Channel) fail(group uint64, members []int, cause error) {
	n := abortNotice{Rank: ch.rank, Members: members, Text: cause.Error()}
	var coded interface{ ExitCode() int }
	if errors.As(cause, &coded) {
		n.ExitCode = new(coded.ExitCode())
	}
	ch.abort(group, n, cause)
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
	ch.abort(f.group, n, cause)
}

func (ch *Channel) hasFailedLocked(group uint64) bool {
	return ch.aborted != nil || ch.failed[group] != nil
}

// abort fails a group and floods the notice, unless the group has failed already.
//
// The group's descendants fail with it, and each gets a notice of its own. A member that has not yet
// called Sub for a descendant can't tell its parent, and would otherwise keep its messages for ever.
func (ch *Channel) abort(group uint64, n abortNotice, cause error) {
	ch.mu.Lock()
	if ch.hasFailedLocked(group) {
		ch.mu.Unlock()
		return
	}
	abort, all := &Abort{Rank: n.Rank, Cause: cause}, []announcement{ch.announcementOfAbort(group, n)}
	if group == worldID {
		ch.aborted, ch.abortNews = abort, all[0].frame.payload
	} else {
		for _, g := range ch.failGroupLocked(group, abort) {
			n.Members = g.worldRanks
			all = append(all, ch.announcementOfAbort(g.id, n))
		}
	}
	for _, c := range ch.calls {
		if aborted := c.group.abortedLocked(); aborted != nil {
			c.failLocked(aborted)
		}
	}
	ch.announceAndUnlock(all...)
}

func (ch *Channel) announcementOfAbort(group uint64, n abortNotice) announcement {
	return announcement{ch.rosterOf(n.Members), &frame{header: header{kind: frameAbort, group: group}, payload: encodeNotice(n)}}
}

// failGroupLocked marks a group and its descendants, and drops what the channel
// holds for their messages. It returns the descendants that had not failed before.
func (ch *Channel) failGroupLocked(id uint64, abort *Abort) (descendants []*Group) {
	ch.failed[id] = abort
	for _, box := range ch.boxes {
		if box.group == id {
			ch.emptyLocked(box)
		}
	}
	for _, o := range ch.sending {
		if o.call == nil && o.group == id { // its send has returned, and no receive will acknowledge it now
			ch.forgetLocked(o)
		}
	}
	maps.DeleteFunc(ch.hooks, func(at address, _ func()) bool { return at.group == id })
	for _, g := range ch.groups {
		if g.parent.id == id && ch.failed[g.id] == nil {
			descendants = append(append(descendants, g), ch.failGroupLocked(g.id, abort)...)
		}
	}
	return descendants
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
