package pipeline

import (
	"cmp"
	"runtime"

	"golang.org/x/sync/errgroup"

	"github.com/millrace-hpc/millrace/internal/panics"
	"github.com/millrace-hpc/millrace/internal/stage"
	"github.com/millrace-hpc/millrace/sparse"
)

// leastEntriesPerThread is the fewest entries whose validation repays waking a thread.
const leastEntriesPerThread = 1 << 16

// validate checks so many inputs on several threads, since one would not keep up with a GPU.
func validate[T sparse.Float](rows *stage.Rows[T], count int) error {
	check := func(first, end int) error {
		if rows.Sparse == nil {
			return (&sparse.DenseBatch[T]{Width: rows.Width, Values: rows.Values[first*rows.Width : end*rows.Width]}).Validate()
		}
		part := *rows.Sparse
		part.Start = part.Start[first : end+1]
		return part.Validate()
	}
	threads := min(runtime.GOMAXPROCS(0), count, entries(rows)/leastEntriesPerThread)
	if threads < 2 {
		return check(0, count)
	}
	var parts errgroup.Group
	for i := range threads {
		parts.Go(panics.Guard(func() error { return check(i*count/threads, (i+1)*count/threads) }))
	}
	if err := parts.Wait(); err != nil {
		return cmp.Or(check(0, count), err) // which finds the first fault, and counts rows from the first
	}
	return nil
}
