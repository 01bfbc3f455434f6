package keyed

import (
	"errors"
	"fmt"
)

// The errors below hold the facts of a failure. Package collectives turns each
// into an error of its own, which puts those facts into words.

var (
	// ErrClosed means that this rank has closed, or that a call waits for one that has.
	ErrClosed error = closedError{}
	// ErrKeyBusy means that this rank is already in a collective on the key.
	ErrKeyBusy = errors.New("this rank is already in a collective on the key; give each goroutine its own")
)

type closedError struct{}

func (closedError) Error() string { return "the channel is closed" }

// FollowsClosing tells mpi.Main to prefer another rank's error, which may have caused a deferred Close.
func (closedError) FollowsClosing() {}

// A Mismatch holds calls on one key whose signatures don't fit: every rank's call
// of a collective, or a send and a receive.
type Mismatch struct{ Calls []CallInfo }

func (*Mismatch) Error() string { return "the calls disagree" }

// A Diagnosis says why a call is still waiting. As an error, it means that the
// call's deadline has passed. Ranks count within the call's group.
type Diagnosis struct {
	Missing []int              // the ranks that have not arrived, in ascending order
	Silent  []int              // those of Missing that did not answer the census
	Waiting map[int][]CallInfo // some of the calls that missing ranks are in instead
}

func (d *Diagnosis) Error() string { return fmt.Sprintf("ranks %v did not arrive", d.Missing) }

// Spent says who gave up a collective, so that its key can't be used again, and why.
type Spent struct {
	Rank     int // within the group
	Reason   string
	Closed   bool       // the reason was that a rank had closed
	Deadline *Diagnosis // if that was the reason, so that every rank names the same missing ranks
}

func (s *Spent) Error() string { return fmt.Sprintf("rank %d gave up: %s", s.Rank, s.Reason) }

// A Conflict holds two lists of members that were given for one group name.
type Conflict struct {
	Name    string
	Ranks   [2]int // who gave each list, within the parent group
	Members [2][]int
}

func (c *Conflict) Error() string { return fmt.Sprintf("group %q has two lists of members", c.Name) }

// An Abort says which world rank aborted the channel or failed a group, and why.
type Abort struct {
	Rank  int
	Cause error
}

func (a *Abort) Error() string { return fmt.Sprintf("rank %d: %v", a.Rank, a.Cause) }

// Unanimous marks an error, for [Call.End], as one that leaves no message of a collective
// unreceived, so that the key stays usable. That is so if every rank finds the error at the
// same step, or if one rank finds it after the last step.
func Unanimous(err error) error {
	if err == nil {
		return nil
	}
	return unanimous{err}
}

type unanimous struct{ error }
