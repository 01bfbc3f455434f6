package collectives

import (
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/millrace-hpc/millrace/internal/panics"
)

// Abort fails every pending and later call, in every group on every rank, with
// an [AbortError]. It waits for nobody. A rank keeps the first cause that it
// learns of.
func (g *Group) Abort(cause error) {
	if g.valid() {
		g.ch.abort(cause)
	}
}

// guard runs f, and aborts the channel if it panics. Every goroutine that the
// channel starts runs under it.
func (ch *channel) guard(f func()) {
	if err := panics.Catch(func() error { f(); return nil }); err != nil {
		ch.abort(err)
	}
}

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

func (ch *channel) abort(cause error) {
	if cause == nil {
		cause = errors.New("aborted")
	} else if v := reflect.ValueOf(cause); v.Kind() == reflect.Pointer && v.IsNil() {
		cause = fmt.Errorf("aborted with a nil %T", cause) // whose methods may panic
	}
	if !ch.setAborted(&AbortError{Rank: ch.rank, Cause: cause}) {
		return
	}
	n := abortNotice{Text: cause.Error()}
	var coded interface{ ExitCode() int }
	if errors.As(cause, &coded) {
		n.ExitCode = new(coded.ExitCode())
	}
	ch.tellOthers(frame{header: header{kind: frameAbort}, payload: encodeNotice(n)})
}

func (ch *channel) onAbort(f *frame) {
	n := decodeNotice[abortNotice](f)
	cause := errors.New(n.Text)
	if n.ExitCode != nil {
		cause = exitCause{cause, *n.ExitCode}
	}
	ch.setAborted(&AbortError{Rank: f.from, Cause: cause})
}

// setAborted reports whether err is the first cause.
func (ch *channel) setAborted(err *AbortError) bool {
	ch.mu.Lock()
	defer ch.mu.Unlock()
	if ch.aborted != nil {
		return false
	}
	ch.aborted = err
	for _, c := range ch.calls {
		c.failLocked(err)
	}
	ch.changed.Broadcast()
	return true
}

func (ch *channel) abortError() *AbortError {
	ch.mu.Lock()
	defer ch.mu.Unlock()
	return ch.aborted
}

func (ch *channel) tellOthers(f frame) {
	for rank := range ch.links {
		if rank != ch.rank {
			ch.send(rank, f)
		}
	}
}

// Close ends this rank's use of the channel, and fails its pending calls with
// [ErrClosed]. Every rank must call it on the group that [Open] returned, before
// MPI ends. It waits until all ranks have closed, so that no message is left in
// flight. After an abort it waits for a second at most, and returns the
// [AbortError]. [Run] closes its own groups.
func (g *Group) Close() error {
	if !g.valid() {
		return errNoGroup
	}
	if g.members != nil {
		return fmt.Errorf("group %q needs no closing: close the group that Open returned", g.name)
	}
	g.ch.closeOnce.Do(func() { g.ch.closeErr = g.ch.close() })
	return g.ch.closeErr
}

func (ch *channel) close() error {
	ch.mu.Lock()
	ch.closing = true
	for _, c := range ch.calls {
		c.failLocked(ErrClosed)
	}
	for len(ch.calls) > 0 {
		ch.changed.Wait()
	}
	ch.left[ch.rank] = true
	ch.mu.Unlock()
	close(ch.stopWatch)
	ch.watchers.Wait()
	ch.tellOthers(frame{header: header{kind: frameLeave}})

	var err error
	if ch.net != nil {
		// Until the others leave, this rank still answers their inquiries.
		since := ch.net.park()
		ch.mu.Lock()
		for ch.aborted == nil && slices.Contains(ch.left, false) {
			ch.changed.Wait()
		}
		ch.mu.Unlock()
		ch.net.unpark(since)
		err = ch.net.close()
	}
	if aborted := ch.abortError(); aborted != nil {
		return aborted
	}
	return err
}

func (ch *channel) onLeave(f *frame) {
	ch.mu.Lock()
	defer ch.mu.Unlock()
	ch.left[f.from] = true
	ch.changed.Broadcast()
}
