package collectives

import "context"

// Barrier returns once every rank of the group has called it.
func Barrier(ctx context.Context, key Key) error {
	return perform(ctx, key, signature{Kind: kindBarrier, Root: none, Length: none}, nil, call.barrier)
}
