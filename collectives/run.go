package collectives

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/millrace-hpc/millrace/collectives/internal/transport"
	"github.com/millrace-hpc/millrace/internal/panics"
)

// Run runs n ranks in this process, with no MPI, and waits for them all. Each
// rank is a call of main on a goroutine of its own.
//
// The first error or panic aborts the channel and cancels the ranks' context.
// Run returns the first abort, as an [AbortError] around the original cause.
func Run(ctx context.Context, n int, main func(ctx context.Context, all *Group) error, options ...Option) error {
	switch {
	case n < 1:
		return fmt.Errorf("can't run %d ranks: at least one is needed", n)
	case ctx == nil:
		return errNilContext
	case main == nil:
		return errors.New("the ranks' function is nil")
	}
	return runRanks(ctx, startRanks(n, transport.Local, options), main)
}

// startRanks starts n ranks in this process, and returns each one's group of them
// all. connect returns the link by which every rank reaches a given one.
func startRanks(n int, connect func(to transport.Receiver) transport.Link, options []Option) []*Group {
	s, links, groups := newSettings(options), make([]transport.Link, n), make([]*Group, n)
	for rank := range n {
		ch := newChannel(rank, n, s)
		links[rank] = connect(ch.protocol)
		groups[rank] = ch.start(transport.Endpoint{Link: func(rank int) transport.Link { return links[rank] }})
	}
	return groups
}

func runRanks(ctx context.Context, groups []*Group, main func(context.Context, *Group) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	var (
		ranks sync.WaitGroup
		once  sync.Once
		first *AbortError
	)
	for _, all := range groups {
		ranks.Go(func() {
			err := errors.New("the rank's goroutine exited without returning, as it does on t.Fatal")
			defer func() {
				if err != nil {
					once.Do(func() {
						all.Abort(err)
						first = all.aborted()
						cancel(first)
					})
				}
				_ = all.Close() // its only error is the abort, which is returned below
			}()
			err = panics.Catch(func() error { return main(ctx, all) })
		})
	}
	ranks.Wait()
	for _, all := range groups {
		first = cmp.Or(first, all.aborted())
	}
	if first == nil {
		return nil
	}
	return groups[first.Rank].aborted() // only the rank that aborted has the original cause
}
