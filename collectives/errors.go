package collectives

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/millrace-hpc/millrace/collectives/internal/keyed"
)

var (
	// ErrClosed means that this rank has closed the channel, or that a call
	// with no deadline waited for ranks that have.
	ErrClosed = keyed.ErrClosed
	// ErrKeyBusy means that this rank is already in a collective on the key.
	ErrKeyBusy = keyed.ErrKeyBusy
	// ErrKeySpent means that some rank gave up a collective on the key, so that
	// no collective can use it again.
	ErrKeySpent = errors.New("the key is spent")
)

var (
	errNilContext = errors.New("the context is nil")
	errNoGroup    = errors.New("the group is nil or zero; get one from Open or Run")
)

// A MismatchError reports calls on one key that disagree. The key stays usable.
type MismatchError struct {
	Group, Key string
	// Calls holds every rank's call, in rank order; or a send, which is still
	// there to be received, and the receive that it did not fit.
	Calls []Call
}

func (e *MismatchError) Error() string {
	var order []string
	callers := map[string][]int{}
	for _, call := range e.Calls {
		text := call.arguments()
		if callers[text] == nil {
			order = append(order, text)
		}
		callers[text] = append(callers[text], call.Rank)
	}
	for i, text := range order {
		order[i] = fmt.Sprintf("%s called %s", ranksText(callers[text]), text)
	}
	return fmt.Sprintf("calls on %s disagree: %s", keyText(e.Group, e.Key), strings.Join(order, "; "))
}

// A DeadlineError reports a call that was still waiting at its context's
// deadline. It matches [context.DeadlineExceeded]. Ranks count within Group.
type DeadlineError struct {
	Group, Key string
	// Missing holds the ranks that did not arrive, in ascending order. Of a
	// send or receive it holds the peer, unless that was AnyRank.
	Missing []int
	// Silent holds those of Missing that did not answer when asked. They may be
	// stopped or dead.
	Silent []int
	// Waiting holds some of the calls that missing ranks are in instead.
	Waiting map[int][]Call
}

func newDeadlineError(group, key string, d *keyed.Diagnosis) *DeadlineError {
	e := &DeadlineError{Group: group, Key: key, Missing: d.Missing, Silent: d.Silent}
	if d.Waiting != nil {
		e.Waiting = make(map[int][]Call, len(d.Waiting))
	}
	for rank, calls := range d.Waiting {
		e.Waiting[rank] = describeAll(calls)
	}
	return e
}

func (e *DeadlineError) Error() string {
	return fmt.Sprintf("deadline exceeded on %s: %s", keyText(e.Group, e.Key), e.explain())
}

func (e *DeadlineError) Unwrap() error { return context.DeadlineExceeded }

// Timeout reports true, as it does for context.DeadlineExceeded.
func (e *DeadlineError) Timeout() bool { return true }

func (e *DeadlineError) explain() string {
	const maxListed = 8 // ranks whose calls are shown
	if len(e.Missing) == 0 {
		return "no one rank is missing"
	}
	clauses := []string{ranksText(e.Missing) + " did not arrive"}
	if len(e.Silent) > 0 {
		clauses = append(clauses, ranksText(e.Silent)+" did not answer, and may be stopped or dead")
	}
	busy := slices.Sorted(maps.Keys(e.Waiting))
	for _, rank := range busy[:min(len(busy), maxListed)] {
		var calls []string
		for _, call := range e.Waiting[rank] {
			calls = append(calls, call.String())
		}
		clauses = append(clauses, fmt.Sprintf("rank %d is waiting in %s", rank, strings.Join(calls, ", ")))
	}
	return strings.Join(clauses, "; ")
}

// An AbortError reports that a rank aborted the channel, or failed a group.
type AbortError struct {
	Rank int // within the whole channel
	// Cause is the original error on that rank. On the others it has the same
	// text, and the same ExitCode() int method if the original has one.
	Cause error
}

func (e *AbortError) Error() string {
	return fmt.Sprintf("rank %d: %v", e.Rank, e.Cause)
}

func (e *AbortError) Unwrap() error { return e.Cause }

// A GroupError reports one group name that was given different members.
type GroupError struct {
	Name    string
	Ranks   [2]int   // who gave each list, within the parent group
	Members [2][]int // the two lists
}

func (e *GroupError) Error() string {
	return fmt.Sprintf("group %q has members %v on rank %d, but %v on rank %d; give each set of members its own name",
		e.Name, e.Members[0], e.Ranks[0], e.Members[1], e.Ranks[1])
}

// callError returns what a call's caller gets for an error of the protocol. An
// error that doesn't name the call itself is prefixed with it.
func callError(ctx context.Context, key Key, kind keyed.Kind, err error) error {
	group := key.group.Name()
	switch e := err.(type) { //nolint:errorlint // the protocol doesn't wrap these
	case *keyed.Abort, *keyed.Conflict:
		return publicError(err)
	case *keyed.Mismatch:
		return &MismatchError{group, key.name, describeAll(e.Calls)}
	case *keyed.Diagnosis:
		return newDeadlineError(group, key.name, e)
	case *keyed.Spent:
		reason := errors.New(e.Reason)
		if e.Deadline != nil {
			reason = newDeadlineError(group, key.name, e.Deadline)
		} else if e.Closed {
			reason = fmt.Errorf("%w%s", ErrClosed, strings.TrimPrefix(e.Reason, ErrClosed.Error()))
		}
		err = fmt.Errorf("%w, because rank %d gave up: %w", ErrKeySpent, e.Rank, reason)
	}
	if cause := context.Cause(ctx); errors.Is(err, context.Canceled) && cause != nil && !errors.Is(err, cause) {
		err = fmt.Errorf("%w: %w", err, cause)
	}
	return fmt.Errorf("%s on %s: %w", kindNames[kind], keyText(group, key.name), err)
}

// publicError converts the protocol's errors that concern no one call. It converts
// the pointer, so that all of a rank's calls return the very same error.
func publicError(err error) error {
	switch e := err.(type) { //nolint:errorlint // the protocol doesn't wrap these
	case *keyed.Abort:
		return (*AbortError)(e)
	case *keyed.Conflict:
		return (*GroupError)(e)
	}
	return err
}
