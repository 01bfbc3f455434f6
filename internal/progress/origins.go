package progress

import (
	"math"
	"runtime"
	"slices"
	"sync"

	"github.com/millrace-hpc/millrace/internal/libmpi"
)

// Origins holds the local buffers of one-sided calls, which have no request:
// they are MPI's until a flush, an unlock or a fence. It is for one goroutine at a time.
type Origins struct {
	mu      sync.Mutex // guards buffers, which Lends reads from any goroutine
	buffers [][]byte
	loans   []loan
	pin     runtime.Pinner
}

// allOrigins keeps the buffers of a window alive, even if the program drops it.
var allOrigins sync.Map // *Origins to nothing

// NewOrigins returns an empty set, which lasts until Close.
func NewOrigins() *Origins {
	o := new(Origins)
	allOrigins.Store(o, nil)
	return o
}

// Close follows the last End.
func (o *Origins) Close() { allOrigins.Delete(o) }

// Start makes a one-sided call, and keeps its buffers until End.
func (o *Origins) Start(call libmpi.Remote) (err error) {
	var l loan
	origin, result := call.Origin.Bytes, libmpi.Buffer{Bytes: call.Result}
	if call.Verb == libmpi.Get {
		err = l.lendToWrite(&call.Origin, false)
	} else if err = l.lendToRead(&call.Origin); err == nil {
		err = l.lendToWrite(&result, false)
	}
	l.guard.Release() // both sides are ours to describe, so nothing can be too long
	l.guard = 0
	o.keep(origin)
	o.keep(call.Result)
	if call.Result = result.Bytes; err == nil {
		err = call.Start()
	}
	if err != nil {
		l.end(0)
	} else if l.staged != nil {
		o.loans = append(o.loans, l)
	}
	return err
}

func (o *Origins) keep(buffer []byte) {
	if len(buffer) > 0 {
		pin(&o.pin, buffer)
		o.mu.Lock()
		o.buffers = append(o.buffers, buffer)
		o.mu.Unlock()
	}
}

// End says that MPI has completed every call so far.
func (o *Origins) End() {
	for i := range o.loans {
		o.loans[i].end(math.MaxInt)
	}
	o.loans = o.loans[:0]
	o.pin.Unpin()
	o.mu.Lock()
	clear(o.buffers)
	o.buffers = o.buffers[:0]
	o.mu.Unlock()
}

// originsLend is [Lends] for one-sided calls.
func originsLend(memory []byte) bool {
	for key := range allOrigins.Range {
		o := key.(*Origins)
		o.mu.Lock()
		found := slices.ContainsFunc(o.buffers, func(buffer []byte) bool { return libmpi.Overlap(memory, buffer) })
		o.mu.Unlock()
		if found {
			return true
		}
	}
	return false
}
