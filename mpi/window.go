package mpi

import (
	"errors"
	"math"
	"os"
	"reflect"
	"sync"
	"unsafe"

	"github.com/millrace-hpc/millrace/internal/libmpi"
	"github.com/millrace-hpc/millrace/mpi/internal/checker"
)

// A Window is memory that the ranks of one node share. Each gives a part, and
// all may read and write every part as an ordinary slice. What one rank writes,
// another may read after a [Window.Fence].
type Window[T any] struct {
	comm     *Comm // its own, so that a fence never meets the program's collectives
	parts    [][]T
	mappings mappings

	handle libmpi.Handle // zero if the parts are Go's memory

	mu    sync.RWMutex // guards freed, and keeps Free from overtaking a Sync
	freed bool
}

// AllocShared makes a window to which this rank gives n zeroed elements; n may
// differ between ranks. It is collective over c, whose ranks must be on one
// node, as those of [Comm.SplitNode] are. If memory is short, every rank gets [ErrNoMem].
func AllocShared[T any](c *Comm, n int) (*Window[T], error) {
	const call = "AllocShared"
	element := bufferOf[T](nil)
	if err := element.check(call); err != nil {
		return nil, err
	}
	if c.isNull() {
		return nil, errNullComm(call)
	}
	if most := math.MaxInt / 2 / c.size / element.unit; n < 0 || n > most {
		return nil, refuse(call, ErrCount, "%d elements is outside 0..%d", n, most)
	}
	node, err := c.SplitNode()
	if err != nil {
		return nil, err
	}
	w := &Window[T]{comm: node, parts: make([][]T, node.size)}
	if node.size != c.size {
		err = refuse(call, ErrComm, "only %d of the %d ranks are on this node; use SplitNode", node.size, c.size)
	} else {
		err = w.allocate(n, element.unit)
	}
	if err != nil {
		return nil, errors.Join(err, node.Free())
	}
	return w, nil
}

func (w *Window[T]) allocate(n, unit int) error {
	const call = "AllocShared"
	// Each part is whole pages, so that ranks share no cache line.
	page := os.Getpagesize()
	type share struct{ n, bytes, room int }
	mine := share{n, (n*unit + page - 1) / page * page, sharedRoom()}
	shares := make([]share, w.comm.size)
	if err := Allgather(w.comm, []share{mine}, shares); err != nil {
		return err
	}
	need, room := 0, shares[0].room
	for _, s := range shares {
		need += s.bytes
	}
	if err := checkSharedRoom(call, need, room); err != nil {
		return err
	}
	if w.comm.size == 1 || need == 0 {
		w.parts[0] = make([]T, n)
		return nil
	}

	err := w.comm.inTurn(call, &checker.Call{Kind: call, Element: reflect.TypeFor[T](), Count: checker.Uneven}, func() (err error) {
		w.handle, err = libmpi.AllocateShared(w.comm.handle, mine.bytes)
		return err
	})
	if err != nil {
		return err
	}
	segments := make([][]byte, len(shares))
	for rank := range shares {
		if segments[rank], err = libmpi.Segment(w.handle, rank); err != nil {
			return during(call, err)
		}
	}
	if err := libmpi.WhileRunning(func() {
		shared := sharedRanges()
		for rank, s := range shares {
			if s.n > 0 {
				w.parts[rank] = unsafe.Slice((*T)(w.mappings.add(segments[rank][:s.n*unit], shared)), s.n)
			}
		}
		clear(w.parts[w.comm.rank])
	}); err != nil {
		return during(call, err)
	}
	return w.Fence()
}

// Slice returns the part that a rank gave. It is valid until Free.
func (w *Window[T]) Slice(rank int) ([]T, error) {
	if w.isNull() {
		return nil, errNullWindow("Slice")
	}
	w.mu.RLock()
	defer w.mu.RUnlock()
	if w.freed {
		return nil, errFreed("Slice")
	}
	if err := w.comm.checkRank("Slice", ErrRank, "rank", rank); err != nil {
		return nil, err
	}
	return w.parts[rank], nil
}

func (w *Window[T]) isNull() bool { return w == nil || w.comm == nil }

func errNullWindow(call string) error { return refuse(call, ErrWin, "the window is nil") }

func errFreed(call string) error { return refuse(call, ErrWin, "the window was freed") }

// Sync orders this rank's reads and writes of the window. To order them with a
// message, call it before the send on one rank and after the receive on the other.
func (w *Window[T]) Sync() error {
	if w.isNull() {
		return errNullWindow("Sync")
	}
	w.mu.RLock()
	defer w.mu.RUnlock()
	if w.freed {
		return errFreed("Sync")
	}
	if w.handle == 0 {
		return nil
	}
	return during("Sync", libmpi.SyncWindow(w.handle))
}

// Fence returns once every rank has called it, and can see what the others wrote before they did.
func (w *Window[T]) Fence() error {
	if err := w.Sync(); err != nil {
		return err
	}
	if err := w.comm.Barrier(); err != nil {
		return err
	}
	return w.Sync()
}

// Free releases the window. It is collective. Its slices must not be used afterwards. Doing
// so is a memory fault at first, but once more windows have been freed, their addresses are reused.
func (w *Window[T]) Free() error {
	if w.isNull() {
		return nil
	}
	w.mu.Lock()
	again := w.freed
	w.freed = true
	w.mu.Unlock()
	if again {
		return errFreed("Free")
	}
	var err error
	if w.handle != 0 {
		err = w.comm.inTurn("Free", &checker.Call{Kind: "Free", Closing: true}, func() error {
			return errors.Join(w.mappings.revoke(), during("Free", libmpi.UnlockAll(w.handle)), during("Free", libmpi.FreeWindow(w.handle)))
		})
	}
	return errors.Join(err, w.comm.Free())
}
