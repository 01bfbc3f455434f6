package collectives

import (
	"context"
	"errors"
	"fmt"

	"github.com/millrace-hpc/millrace/collectives/internal/keyed"
)

// A call is what an algorithm is written over: the protocol's methods (Handshake,
// Post, Recv and Flush), and the sizes at which to change method.
type call struct {
	*keyed.Call
	*tuning
	*team                // within which Post and Recv count ranks
	placement *placement // if not nil, large calls may go host by host
}

// perform runs algorithm as a call on the key. If invalid is not nil, the call
// fails with that instead, and the other ranks of a collective are told.
func perform(ctx context.Context, key Key, s signature, invalid error, algorithm func(call) error) error {
	switch {
	case key.group == nil:
		return errors.New("the zero Key belongs to no group; get one from Group.Key")
	case len(key.name) > keyed.MaxKey:
		return fmt.Errorf("key %.40q... has %d bytes, and the limit is %d", key.name, len(key.name), keyed.MaxKey)
	case ctx == nil:
		ctx, invalid = context.Background(), errNilContext
	}
	if err := s.check(); err != nil {
		invalid = err
	}
	refusal := invalid
	if refusal == nil {
		refusal = ctx.Err()
	}
	c, err := key.group.members.Begin(ctx, key.name, keyed.Signature(s), key.roleRef)
	if err == nil {
		if err = refusal; err == nil {
			err = algorithm(call{Call: c, tuning: &key.group.ch.tuning, team: key.group.whole, placement: key.group.placement})
		}
		err = c.End(err)
	} else if _, spent := errors.AsType[*keyed.Spent](err); spent && invalid != nil {
		err = invalid // another rank with the same mistake was quicker
	}
	if err != nil {
		return callError(ctx, key, s.Kind, err)
	}
	return nil
}

// performFor is perform for an algorithm with a result, which is zero if the call fails.
func performFor[R any](ctx context.Context, key Key, s signature, invalid error, algorithm func(call) (R, error)) (R, error) {
	var result, zero R
	err := perform(ctx, key, s, invalid, func(c call) (err error) {
		result, err = algorithm(c)
		return err
	})
	if err != nil {
		return zero, err
	}
	return result, nil
}

// barrier is a handshake with nothing inline. After it, every rank is known to be
// in the call, with the same signature.
func (c call) barrier() error {
	_, err := c.Handshake(nil, nil)
	return err
}

// flushed flushes, unless the step before has failed.
func (c call) flushed(err error) error {
	if err != nil {
		return err
	}
	return c.Flush()
}

// everyRank is the root of a reduction or a gather whose result goes to all.
const everyRank = none

func (c call) isRoot(root int) bool { return root == c.rank || root == everyRank }

// eachFitsInline reports whether the handshake has room for size bytes from every rank.
func (c call) eachFitsInline(size int) bool { return size*c.size <= c.maxInline }
