package keyed

import (
	"errors"

	"github.com/millrace-hpc/millrace/internal/panics"
)

// An abortNotice is as much of an abort's cause as reaches the other ranks.
type abortNotice struct {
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
func (ch *Channel) Fail(cause error) {
	ch.aborting.Lock()
	defer ch.aborting.Unlock()
	if !ch.setAborted(&Abort{Rank: ch.rank, Cause: cause}) {
		return
	}
	n := abortNotice{Text: cause.Error()}
	var coded interface{ ExitCode() int }
	if errors.As(cause, &coded) {
		n.ExitCode = new(coded.ExitCode())
	}
	ch.sendToOthers(&frame{header: header{kind: frameAbort}, payload: encodeNotice(n)})
}

// awaitAbortSent returns once any Fail that is under way has told the other ranks.
// Fail ends this rank's calls first, so their goroutines may get to Close before that.
func (ch *Channel) awaitAbortSent() {
	ch.aborting.Lock()
	defer ch.aborting.Unlock()
}

// guard runs f, and aborts the channel if it panics. Every goroutine that the
// channel starts runs under it.
func (ch *Channel) guard(f func()) {
	if err := panics.Catch(func() error { f(); return nil }); err != nil {
		ch.Fail(err)
	}
}

func (ch *Channel) onAbort(f *frame) {
	n := decodeNotice[abortNotice](f)
	cause := errors.New(n.Text)
	if n.ExitCode != nil {
		cause = exitCause{cause, *n.ExitCode}
	}
	ch.setAborted(&Abort{Rank: f.from, Cause: cause})
}

// setAborted reports whether this is the first abort that the rank knows of.
func (ch *Channel) setAborted(abort *Abort) bool {
	ch.mu.Lock()
	defer ch.mu.Unlock()
	if ch.aborted != nil {
		return false
	}
	ch.aborted = abort
	for _, c := range ch.calls {
		c.failLocked(abort)
	}
	ch.changed.Broadcast()
	return true
}

// Aborted returns the first abort that the rank knows of, or nil.
func (ch *Channel) Aborted() *Abort {
	ch.mu.Lock()
	defer ch.mu.Unlock()
	return ch.aborted
}
