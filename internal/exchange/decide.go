package exchange

import (
	"context"
	"errors"
)

// A Gather gives a root the value of every rank, and the others nil. Callers pass
// collectives.GatherValues, which this package may not import.
type Gather[Key, T any] func(ctx context.Context, key Key, root int, mine T) ([]T, error)

// A Broadcast gives every rank the value of a root, as collectives.BroadcastValue does.
type Broadcast[Key, T any] func(ctx context.Context, key Key, root int, value T) (T, error)

// A Decision is rank 0's answer, or why it has none.
type Decision[T any] struct {
	Answer  T
	Refusal string
}

// Decide calls decide on rank 0, with the facts of all ranks, and returns its answer or
// its error on every rank. Were the facts all-gathered instead, each of n ranks would
// decode n messages.
func Decide[Key, Fact, Answer any](ctx context.Context, gather Gather[Key, Fact], broadcast Broadcast[Key, Decision[Answer]],
	key Key, mine Fact, decide func(all []Fact) (Answer, error),
) (answer Answer, _ error) {
	all, err := gather(ctx, key, 0, mine)
	if err != nil {
		return answer, err
	}
	var d Decision[Answer]
	if all != nil {
		if d.Answer, err = decide(all); err != nil {
			d = Decision[Answer]{Refusal: err.Error()}
		}
	}
	if d, err = broadcast(ctx, key, 0, d); err == nil && d.Refusal != "" {
		err = errors.New(d.Refusal)
	}
	return d.Answer, err
}
