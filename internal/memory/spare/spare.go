// Package spare keeps large buffers for reuse. Unlike a sync.Pool it survives
// garbage collection and is shared by all threads, so a steady stream of
// batches stops allocating, and stops faulting in fresh pages.
package spare

// A List holds as many spare buffers as its capacity.
type List[T any] chan []T

// Get returns an empty slice, which may have room from an earlier use.
func (l List[T]) Get() []T {
	select {
	case s := <-l:
		return s[:0]
	default:
		return nil
	}
}

// Put gives up a slice.
func (l List[T]) Put(s []T) {
	if cap(s) == 0 {
		return
	}
	select {
	case l <- s:
	default:
	}
}

// Resize returns s with length n and its contents kept. If it must grow, it
// leaves room for the next use to be somewhat larger.
func Resize[T any](s []T, n int) []T {
	if n > cap(s) {
		s = append(make([]T, 0, n+n/2), s...)
	}
	return s[:n]
}
