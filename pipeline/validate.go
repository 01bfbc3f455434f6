package pipeline

import (
	"cmp"
	"runtime"

	"golang.org/x/sync/errgroup"

	"github.com/millrace-hpc/millrace/internal/panics"
	"github.com/millrace-hpc/millrace/sparse"
)

// leastEntriesPerThread is the fewest entries whose validation repays waking a thread.
const leastEntriesPerThread = 1 << 16

// validate is batch.Validate on several threads, since one would not keep up with a GPU.
func validate[T sparse.Float](batch *sparse.Batch[T]) error {
	rows, _ := batch.Dims()
	threads := 0
	if len(batch.Start) > 0 {
		entries := batch.Start[len(batch.Start)-1] - batch.Start[0]
		threads = min(runtime.GOMAXPROCS(0), rows, int(entries/leastEntriesPerThread))
	}
	if threads < 2 {
		return batch.Validate()
	}
	var parts errgroup.Group
	for i := range threads {
		parts.Go(panics.Guard(func() error {
			part, err := batch.Slice(i*rows/threads, (i+1)*rows/threads)
			return cmp.Or(err, part.Validate())
		}))
	}
	if err := parts.Wait(); err != nil {
		return cmp.Or(batch.Validate(), err) // which finds the first fault, and counts rows from the first
	}
	return nil
}
