package checkpoint

import (
	"bufio"
	"cmp"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/millrace-hpc/millrace/internal/panics"
	"github.com/millrace-hpc/millrace/sparse"
)

// syncEvery bounds what a crash of the whole node can lose.
const syncEvery = time.Second

// A recordWriter appends records to a file, and sends them to the disk in the background.
type recordWriter[T sparse.Float] struct {
	file   *os.File
	buffer *bufio.Writer
	seed   uint32 // the header's CRC

	syncing    sync.WaitGroup
	mayStartAt atomic.Pointer[time.Time] // of the next background sync; nil during one
	syncErr    atomic.Pointer[error]     // the kernel reports a failed write only once
}

func newRecordWriter[T sparse.Float](file *os.File) *recordWriter[T] {
	w := &recordWriter[T]{file: file, buffer: bufio.NewWriter(file)}
	w.mayStartAt.Store(new(time.Now().Add(syncEvery)))
	return w
}

func (w *recordWriter[T]) write(out *sparse.Output[T]) error {
	if err := writeRecord(w.buffer, w.seed, out); err != nil {
		return describe(err)
	}
	if at := w.mayStartAt.Load(); at != nil && time.Now().After(*at) {
		w.mayStartAt.Store(nil)
		w.syncing.Go(func() {
			w.sync()
			w.mayStartAt.Store(new(time.Now().Add(syncEvery)))
		})
	}
	return w.syncError()
}

// Flush waits until all that has been appended is on the disk.
func (w *recordWriter[T]) Flush() error {
	w.sync()
	return w.syncError()
}

func (w *recordWriter[T]) sync() {
	if err := panics.Catch(w.file.Sync); err != nil {
		w.syncErr.CompareAndSwap(nil, &err)
	}
}

func (w *recordWriter[T]) syncError() error {
	if err := w.syncErr.Load(); err != nil {
		return describe(*err)
	}
	return nil
}

// Close flushes the file, and gives up any lock on it.
func (w *recordWriter[T]) Close() error {
	w.syncing.Wait()
	return cmp.Or(w.Flush(), describe(w.file.Close()))
}
