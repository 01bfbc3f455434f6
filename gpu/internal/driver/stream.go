//go:build cuda

package driver

import (
	"time"

	"gorgonia.org/cu"
)

type (
	// A Stream is a queue of copies and kernels that run in order.
	Stream = cu.Stream
	// An Event is a point in a stream. One never recorded counts as passed.
	Event = cu.Event
)

// NewStream returns a stream that waits for no other unless told to.
func (c *Calls) NewStream() Stream {
	return get(c, "cuStreamCreate", func() (Stream, error) { return cu.MakeStream(cu.NonBlocking) })
}

// DestroyStream frees *s, unless it is zero, and zeroes it.
func (c *Calls) DestroyStream(s *Stream) {
	if *s != (Stream{}) {
		c.note("cuStreamDestroy", s.Destroy())
	}
}

// Drain waits for all that is queued on s, unless it is zero, even after a failure.
func (c *Calls) Drain(s Stream) {
	if s != (Stream{}) {
		c.note("cuStreamSynchronize", s.Synchronize())
	}
}

// NewEvent returns an event. Waiting for it sleeps, which leaves the core to MPI.
func (c *Calls) NewEvent(timed bool) Event {
	flags := cu.BlockingSyncEvent
	if !timed {
		flags |= cu.DisableTiming
	}
	return get(c, "cuEventCreate", func() (Event, error) { return cu.MakeEvent(flags) })
}

// DestroyEvent frees *e, unless it is zero, and zeroes it.
func (c *Calls) DestroyEvent(e *Event) {
	if *e != (Event{}) {
		c.note("cuEventDestroy", cu.DestroyEvent(e))
	}
}

// Record moves e to the end of what is queued on s.
func (c *Calls) Record(s Stream, e Event) {
	c.try("cuEventRecord", func() error { return e.Record(s) })
}

// After holds what is next queued on s until e, as it is now recorded, has passed.
func (c *Calls) After(s Stream, e Event) {
	c.try("cuStreamWaitEvent", func() error { return s.Wait(e, 0) })
}

// Await blocks until e has passed.
func (c *Calls) Await(e Event) { c.try("cuEventSynchronize", e.Synchronize) }

// Elapsed returns the time between two timed events that have passed.
func (c *Calls) Elapsed(start, end Event) time.Duration {
	ms := get(c, "cuEventElapsedTime", func() (float64, error) { return start.Elapsed(end) })
	return time.Duration(ms * float64(time.Millisecond))
}
