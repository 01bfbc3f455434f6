package vars

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/millrace-hpc/millrace/collectives"
	"github.com/millrace-hpc/millrace/internal/panics"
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
	if e == nil {
		return "<nil>"
	}
	return fmt.Sprintf("variable %q of rank %d: %v", e.Name, e.Owner, e.Err)
}

func (e *OwnerError) Unwrap() error {
	if e == nil {
		return nil
	}
	return e.Err
}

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

// FetchRows is [Fetch] for sparse rows.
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
// first has been collected. A push that is cancelled may or may not count. Its
// errors are [OwnerError]s.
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
	_, err := c.request(ctx, c.pushKey(), owner, message{verb: verbPush, name: name, value: v})
	return err
}

func (c *Client) fetch(ctx context.Context, owner int, name string, want form) (value, error) {
	if err := c.check(); err != nil {
		return value{}, err
	}
	reply, err := c.request(ctx, c.fetchKey(), owner, message{verb: verbFetch, name: name})
	if err != nil {
		return value{}, err
	}
	if reply.form != want {
		return value{}, fmt.Errorf("it holds %v, and not %v", reply.form, want)
	}
	confirmation := message{verb: verbConfirm, id: reply.id, name: name}
	if err := collectives.Send(ctx, c.fetchKey(), owner, confirmation.encode()); err != nil {
		return value{}, err
	}
	return reply.value, nil
}

var lastID atomic.Int64

// newID returns a number that no other request or publication of this process has.
func newID() int { return int(lastID.Add(1)) }

func (c *Client) request(ctx context.Context, key collectives.Key, owner int, m message) (message, error) {
	m.id = newID()
	if err := collectives.Send(ctx, key, owner, m.encode()); err != nil {
		return message{}, err
	}
	reply, _, err := receive(ctx, c.replyKey(m), owner)
	switch {
	case err != nil && ctx.Err() != nil:
		go c.guard(func() { c.abandon(key, owner, message{verb: verbCancel, id: m.id, name: m.name}) })
	case err == nil && reply.verb == replyStopped:
		err = ErrStopped
	}
	return reply, err
}

// abandon cancels a request and discards its reply, so that neither rank keeps
// anything of it. It fails only if the owner or the channel is gone.
func (c *Client) abandon(key collectives.Key, owner int, cancel message) {
	ctx := context.Background()
	if collectives.Send(ctx, key, owner, cancel.encode()) == nil {
		_, _, _ = receive(ctx, c.replyKey(cancel), owner)
	}
}
