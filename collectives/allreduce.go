package collectives

import (
	"context"

	"github.com/millrace-hpc/millrace/internal/raw"
)

// AllReduce replaces buf, on every rank, with op over all ranks' buf. Every rank
// gets the same bits, and the order of the arithmetic depends only on the
// group's size and the length, so it gets them run after run on any transport,
// unless [WithReduceByHost] is given.
func AllReduce[T any](ctx context.Context, key Key, buf []T, op Op) error {
	r, invalid := reductionOf[T](op)
	return perform(ctx, key, signatureOf[T](kindAllReduce, len(buf)).withOp(op), invalid, func(c call) error {
		return c.reduce(everyRank, raw.Bytes(buf), r)
	})
}
