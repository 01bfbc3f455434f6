package mpi

// What files, windows and reductions by a function need of a communicator, beyond its own calls.

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/millrace-hpc/millrace/mpi/internal/checker"
)

// companion returns the communicator through which a file or a window, made
// over c, takes turns at its collectives. Under Main it is a Dup, so that they are
// checked too. Init may make no call of its own, and there it only holds the turn.
func (c *Comm) companion(call string) (*Comm, error) {
	if !c.session.matchesC {
		dup, err := c.Dup()
		return dup, named(call, err)
	}
	if err := c.hold(call); err != nil {
		return nil, err
	}
	defer c.release()
	alias, err := c.session.newComm(call, c.handle)
	if err == nil {
		alias.predefined, alias.borrowed = false, true
	}
	return alias, err
}

// together is inTurn for a collective that has no nonblocking form. Where cores are
// short, ranks first meet in a barrier that yields, so that MPI has little left to spin for.
// One that closes has such a barrier already.
func (c *Comm) together(call string, noted *checker.Call, f func() error) error {
	if c.session.oversubscribed && !noted.Closing {
		if err := c.Barrier(); err != nil {
			return named(call, err)
		}
	}
	return c.inTurn(call, noted, f)
}

// agree returns an error on every rank if any has one. It is collective.
func (c *Comm) agree(call string, failure error) error {
	first := c.size
	if failure != nil {
		first = c.rank
	}
	first, err := AllreduceValue(c, first, Min)
	if err != nil || first == c.size {
		return err
	}
	var theirs Error
	if failure != nil {
		theirs = Error{call, "MPI_ERR_OTHER", failure.Error()}
		if known, ok := errors.AsType[*Error](failure); ok {
			theirs.Class, theirs.Text = known.Class, known.Text
		}
	}
	if theirs, err = BcastValue(c, theirs, first); err != nil || failure != nil {
		return cmp.Or(during(call, failure), err)
	}
	return &Error{call, theirs.Class, fmt.Sprintf("on rank %d: %s", first, theirs.Text)}
}
