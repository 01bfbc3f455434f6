package libmpi

// #include "shim.h"
import "C"

import (
	"runtime"
	"slices"
	"sync"

	"github.com/millrace-hpc/millrace/internal/pattern"
)

// A Layout is the elements that a call takes from a buffer, where they don't lie end to end. The buffer begins at the lowest.
type Layout struct {
	Picks   pattern.Pattern
	Unit    int     // the bytes in an element that Picks counts
	Element Element // of which a Unit holds a whole number; one that lasts until shutdown
	Period  int     // for a file's view that repeats: the elements from one copy of Picks to the next
}

// Len returns the bytes in all the runs.
func (l *Layout) Len() int { return l.Picks.Len * l.Unit }

// Pack copies the runs of spread end to end into packed.
func (l *Layout) Pack(packed, spread []byte) {
	l.eachRun(spread, func(run []byte) { packed = packed[copy(packed, run):] })
}

// Unpack is the reverse of Pack. packed may end early.
func (l *Layout) Unpack(spread, packed []byte) {
	l.eachRun(spread, func(run []byte) { packed = packed[copy(run, packed):] })
}

func (l *Layout) eachRun(spread []byte, f func(run []byte)) {
	for start, n := range l.Picks.Runs {
		f(spread[(start-l.Picks.Start)*l.Unit:][:n*l.Unit])
	}
}

// A program has few layouts and uses them often, so the datatypes of mostKept are kept: until shutdown,
// or for a list until that is garbage. Any other is made for its call.
const mostKept, mostKeptAxes = 1024, 4

type layoutKey struct {
	element           Handle
	unit, run, period int
	list              uint64
	axes              [mostKeptAxes]pattern.Axis
}

var kept = struct {
	sync.RWMutex
	byLayout  map[layoutKey]Handle
	datatypes map[Handle]bool
}{byLayout: map[layoutKey]Handle{}, datatypes: map[Handle]bool{}}

// Datatype returns a datatype of which one element is the whole layout. Release
// must follow, and may as soon as the call that takes it has returned.
func (l *Layout) Datatype() (Handle, error) {
	if len(l.Picks.Axes) > mostKeptAxes {
		return l.build()
	}
	key := layoutKey{element: l.Element.Type, unit: l.Unit, run: l.Picks.Run, period: l.Period}
	copy(key.axes[:], l.Picks.Axes)
	list := l.Picks.List
	if list != nil {
		key.list = list.ID
	}
	kept.RLock()
	datatype, found := kept.byLayout[key]
	kept.RUnlock()
	if found {
		return datatype, nil
	}
	datatype, err := l.build()
	kept.Lock()
	defer kept.Unlock()
	if _, found := kept.byLayout[key]; err == nil && !found && len(kept.byLayout) < mostKept {
		kept.byLayout[key], kept.datatypes[datatype] = datatype, true
		if list != nil {
			runtime.AddCleanup(list, forget, key)
		}
	}
	return datatype, err
}

func forget(key layoutKey) {
	kept.Lock()
	datatype := kept.byLayout[key]
	delete(kept.byLayout, key)
	delete(kept.datatypes, datatype)
	kept.Unlock()
	_ = FreeType(datatype) // this fails only after shutdown
}

// KeptLists returns how many of the datatypes that are kept are those of lists.
func KeptLists() (n int) {
	kept.RLock()
	defer kept.RUnlock()
	for key := range kept.byLayout {
		if key.list != 0 {
			n++
		}
	}
	return n
}

// Release follows Datatype. On a nil Layout it does nothing.
func (l *Layout) Release(datatype Handle) {
	if l == nil {
		return
	}
	kept.RLock()
	isKept := kept.datatypes[datatype]
	kept.RUnlock()
	runtime.KeepAlive(l.Picks.List) // or its datatype could have been freed under the call
	if !isKept {
		_ = FreeType(datatype) // this fails only after shutdown
	}
}

// A Buffer is memory, and which elements of it a call takes.
type Buffer struct {
	Bytes   []byte
	Element Element
	Layout  *Layout // nil for all of them
}

// Len returns the bytes that the call takes.
func (b *Buffer) Len() int {
	if b.Layout != nil {
		return b.Layout.Len()
	}
	return len(b.Bytes)
}

// Packed returns a copy of those bytes.
func (b *Buffer) Packed() []byte {
	if b.Layout == nil {
		return slices.Clone(b.Bytes)
	}
	packed := make([]byte, b.Len())
	b.Layout.Pack(packed, b.Bytes)
	return packed
}

// run describes the buffer to MPI. The caller releases the datatype to the Layout.
func (b *Buffer) run() (C.struct_run, error) {
	if b.Layout == nil {
		return b.Element.run(len(b.Bytes)), nil
	}
	datatype, err := b.Layout.Datatype()
	return C.struct_run{count: 1, _type: C.handle(datatype)}, err
}
