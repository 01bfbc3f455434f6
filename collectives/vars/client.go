package vars

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/millrace-hpc/millrace/collectives"
	"github.com/millrace-hpc/millrace/internal/panics"
	"github.com/millrace-hpc/millrace/internal/raw"
)

// A Client reaches the servers of one name, on any rank of a group. It holds
// nothing that needs closing.
type Client struct{ service }

// NewClient returns a client of the group's servers of that name. Requests to a
// server that has not started yet wait for it.
func NewClient(group *collectives.Group, name string) *Client { return &Client{service{group, name}} }

func (c *Client) check() error {
	if c == nil {
		return errors.New("the client is nil; get one from NewClient")
	}
	return c.service.check()
}

// An OwnerError reports a request that failed, and to whom it went.
type OwnerError struct {
	Owner int
	Name  string
	Err   error
}

func (e *OwnerError) Error() string {
	return fmt.Sprintf("variable %q of rank %d: %v", e.Name, e.Owner, e.Err)
}

func (e *OwnerError) Unwrap() error { return e.Err }

func blame(owner int, name string, err error) error {
	if err == nil {
		return nil
	}
	return &OwnerError{owner, name, err}
}

// Fetch returns the value that an owner has published under a name, waiting for
// it if need be. Its errors are [OwnerError]s. A fetch of the wrong type fails,
// and doesn't count toward the fan-in.
func Fetch[T collectives.Number](ctx context.Context, c *Client, owner int, name string) ([]T, error) {
	v, err := c.fetch(ctx, owner, name, formOf[T](false))
	return rowsOf[T](v).Values, blame(owner, name, err)
}

// FetchRows is [Fetch] for sparse rows. To fetch only some of them, use [Lookup].
func FetchRows[T collectives.Number](ctx context.Context, c *Client, owner int, name string) (Rows[T], error) {
	v, err := c.fetch(ctx, owner, name, formOf[T](true))
	return rowsOf[T](v), blame(owner, name, err)
}

// Gather fetches a name from several owners at once, and returns the values in
// the order of owners. If some fail, it returns the others' values too, and an
// error that joins an [OwnerError] for each failure.
func Gather[T collectives.Number](ctx context.Context, c *Client, owners []int, name string) ([][]T, error) {
	return gather(owners, func(owner int) ([]T, error) { return Fetch[T](ctx, c, owner, name) })
}

// GatherRows is [Gather] for sparse rows.
func GatherRows[T collectives.Number](ctx context.Context, c *Client, owners []int, name string) ([]Rows[T], error) {
	return gather(owners, func(owner int) (Rows[T], error) { return FetchRows[T](ctx, c, owner, name) })
}

func gather[V any](owners []int, fetch func(owner int) (V, error)) ([]V, error) {
	values, errs := make([]V, len(owners)), make([]error, len(owners))
	var fetches sync.WaitGroup
	for i, owner := range owners {
		fetches.Go(func() {
			errs[i] = panics.Catch(func() (err error) {
				values[i], err = fetch(owner)
				return err
			})
		})
	}
	fetches.Wait()
	return values, errors.Join(errs...)
}

// Push hands data to an owner, for [Collect], and returns once its server has it.
// A rank's second push to a name belongs to the next round, and waits until the
// first has been collected. Past a budget for each rank (see [collectives.WithBudget]),
// the server keeps pushes in a scratch file, and if that is full the push fails and
// does not count. One that is cancelled may or may not. Its errors are [OwnerError]s.
func Push[T collectives.Number](ctx context.Context, c *Client, owner int, name string, data []T) error {
	return blame(owner, name, c.push(ctx, owner, name, denseValue(data)))
}

// PushRows is [Push] for sparse rows.
func PushRows[T collectives.Number](ctx context.Context, c *Client, owner int, name string, rows Rows[T]) error {
	err := rows.check()
	if err == nil {
		err = c.push(ctx, owner, name, sparseValue(rows))
	}
	return blame(owner, name, err)
}

func (c *Client) push(ctx context.Context, owner int, name string, v value) error {
	if err := c.check(); err != nil {
		return err
	}
	_, err := c.upload(ctx, "Push", owner, message{verb: verbPush, name: name}, message{value: v}.encode())
	return err
}

// upload makes a request that some words follow, and returns the value in its reply. function names it in warnings.
func (c *Client) upload(ctx context.Context, function string, owner int, m message, words []int) (value, error) {
	m.id, m.size = newID(), len(raw.Bytes(words))
	if err := collectives.Send(ctx, as(function, c.requestKey()), owner, m.encode()); err != nil {
		return value{}, err
	}
	sending, stopSending := context.WithCancel(ctx)
	var sender sync.WaitGroup
	var sent bool
	sender.Go(func() {
		c.guard(func() { sent = collectives.Send(sending, unwatched(c.valuesKey(m)), owner, words) == nil })
	})
	reply, _, err := receive(ctx, as(function, c.replyKey(m)), owner)
	stopSending()
	sender.Wait()
	if err == nil && reply.verb == replyRefused {
		return value{}, errors.New(reply.name)
	}
	if err == nil && reply.verb.tookValues() {
		return reply.value, nil
	}
	if answered := err == nil; answered || ctx.Err() != nil {
		go c.guard(func() {
			if (answered || !c.cancel(owner, m).tookValues()) && sent {
				m.verb = verbDiscard
				_ = collectives.Send(context.Background(), c.requestKey(), owner, m.encode())
			}
		})
	}
	return value{}, cmp.Or(err, ErrStopped)
}

func (c *Client) fetch(ctx context.Context, owner int, name string, want form) (value, error) {
	if err := c.check(); err != nil {
		return value{}, err
	}
	m := message{verb: verbFetch, id: newID(), name: name}
	if err := collectives.Send(ctx, as("Fetch", c.requestKey()), owner, m.encode()); err != nil {
		return value{}, err
	}
	reply, _, err := receive(ctx, as("Fetch", c.replyKey(m)), owner)
	switch {
	case err != nil:
		if ctx.Err() != nil {
			go c.guard(func() { c.cancel(owner, m) })
		}
		return value{}, err
	case reply.verb == replyStopped:
		return value{}, ErrStopped
	case reply.form != want:
		return value{}, reply.mismatch(want)
	}
	confirmation := message{verb: verbConfirm, id: reply.id, name: name}
	if err := collectives.Send(ctx, as("Fetch", c.requestKey()), owner, confirmation.encode()); err != nil {
		return value{}, err
	}
	return reply.value, nil
}

var lastID atomic.Int64

// newID returns a number that no other request or publication of this process has.
func newID() int { return int(lastID.Add(1)) }

// cancel cancels a request and discards its reply, so that neither rank keeps
// anything of it. It returns the verb of that reply, or if there was none, that of the
// server's answer. Its calls fail only if the owner or the channel is gone.
func (c *Client) cancel(owner int, m message) verb {
	ctx := context.Background()
	m.verb = verbCancel
	if collectives.Send(ctx, c.requestKey(), owner, m.encode()) != nil {
		return replyCancelled
	}
	answer, _, err := receive(ctx, c.cancelKey(m), owner)
	if err != nil {
		return replyCancelled
	}
	if answer.verb != replyDone {
		return answer.verb
	}
	reply, _, _ := receive(ctx, c.replyKey(m), owner)
	return reply.verb
}
