package infile

import (
	"time"

	"golang.org/x/sys/unix"

	"github.com/millrace-hpc/millrace/internal/memory"
)

// shedEvery is about as long as it takes to read ten megabytes of a mapping.
const shedEvery = 2 * time.Millisecond

// shed keeps a large mapping out of the process's resident memory, until stop is called.
// Its pages stay in the page cache. The kernel would take them back if it had to, but
// Slurm's accounting and a user's eye count them against the budget.
func shed(mapped []byte) (stop func()) {
	if !memory.TooMuchToCache(int64(len(mapped))) {
		return func() {}
	}
	stopping, stopped := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(stopped)
		for last := false; !last; {
			select {
			case <-time.After(shedEvery):
			case <-stopping:
				last = true
			}
			_ = unix.Madvise(mapped, unix.MADV_DONTNEED) // only advice
		}
	}()
	return func() {
		close(stopping)
		<-stopped
	}
}
