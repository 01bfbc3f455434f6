package collectives

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"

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
	links := make([]link, n)
	channels := make([]*channel, n)
	s := newSettings(options)
	for rank := range n {
		channels[rank] = newChannel(rank, links, s)
		links[rank] = directLink{channels[rank]}
	}
	return runRanks(ctx, channels, main)
}

func runRanks(ctx context.Context, channels []*channel, main func(context.Context, *Group) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	var (
		ranks sync.WaitGroup
		once  sync.Once
		first *AbortError
	)
	for _, ch := range channels {
		ranks.Go(func() {
			all := ch.start()
			err := errors.New("the rank's goroutine exited without returning, as it does on t.Fatal")
			defer func() {
				if err != nil {
					once.Do(func() {
						ch.abort(err)
						first = ch.abortError()
						cancel(first)
					})
				}
				_ = all.Close() // its only error is the abort, which is returned below
			}()
			err = panics.Catch(func() error { return main(ctx, all) })
		})
	}
	ranks.Wait()
	for _, ch := range channels {
		first = cmp.Or(first, ch.abortError())
	}
	if first == nil {
		return nil
	}
	return channels[first.Rank].abortError() // only the source has the original cause
}
