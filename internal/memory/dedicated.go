package memory

import (
	"fmt"
	"os"
	"runtime/debug"
	"sync/atomic"

	"github.com/millrace-hpc/millrace/internal/memory/bytesize"
	"github.com/millrace-hpc/millrace/internal/topology"
)

// outsideHeap is about what the code, its libraries and MPI keep resident.
const outsideHeap = 32 << 20

// dedicated is the budget of this whole process, or nil if it is not dedicated.
var dedicated atomic.Pointer[Budget]

// Dedicate says that this process does nothing but run so many ranks, which have each
// asked for so many bytes, or for none. Budgets then count all that the process holds,
// and the garbage collector is held to them. A library must not call it.
func Dedicate(ranks int, asked int64) {
	dedicated.CompareAndSwap(nil, &Budget{Bytes: noLimit})
	// Until the ranks have met, the process can only take each limit to be its own.
	m := OwnLimits()
	m.Asked = min(asked, noLimit/int64(ranks)) * int64(ranks)
	Budgets(topology.Hosts{topology.ThisHost()}, []Limits{m})[0].Enforce()
}

// Enforce holds a dedicated process to the budgets of its ranks, which are like this one.
// It leaves the garbage collector alone if the user has set GOMEMLIMIT.
func (b Budget) Enforce() {
	if dedicated.Load() == nil {
		return
	}
	b.Bytes = min(b.Bytes, noLimit/int64(b.Sharing)) * int64(b.Sharing)
	if dedicated.Store(&b); os.Getenv("GOMEMLIMIT") == "" {
		// The collector's limit is soft, and leaves out the code and what C holds.
		debug.SetMemoryLimit(max(b.Bytes-b.Bytes/64-outsideHeap, outsideHeap/2))
	}
}

// TooMuchToCache reports whether so many bytes are too much of a dedicated process's budget to
// hold only for the sake of speed.
func TooMuchToCache(bytes int64) bool {
	b := dedicated.Load()
	return b != nil && bytes > b.Bytes/cacheShare
}

// CheckFits refuses to read one thing that needs more than a dedicated process's whole budget.
// Go can't recover from a failed allocation, so this must come first.
func CheckFits(bytes int64) error {
	if b := dedicated.Load(); b != nil && bytes > b.Bytes {
		return fmt.Errorf("not enough memory: reading it takes over %s, and this process may use %s (%s); give each rank more",
			bytesize.Format(bytes), bytesize.Format(b.Bytes), b.Source)
	}
	return nil
}
