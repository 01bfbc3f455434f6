package pipeline

import "context"

// put sends on a channel, unless ctx ends first.
func put[V any](ctx context.Context, to chan<- V, v V) error {
	select {
	case to <- v:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// take receives from a channel, unless ctx ends first.
func take[V any](ctx context.Context, from <-chan V) (v V, err error) {
	select {
	case v = <-from:
		return v, nil
	case <-ctx.Done():
		return v, context.Cause(ctx)
	}
}

// each calls f on what a channel gives, until f fails or ctx ends.
func each[V any](ctx context.Context, from <-chan V, f func(V) error) error {
	for {
		v, err := take(ctx, from)
		if err == nil {
			err = f(v)
		}
		if err != nil {
			return err
		}
	}
}
