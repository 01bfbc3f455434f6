package libmpi

// #include "shim.h"
import "C"

import (
	"cmp"
	"slices"
	"sync"
)

// A Layout is runs of elements with gaps between them, in ascending order.
type Layout struct {
	Element Element // one that lasts until shutdown
	Run     int     // bytes that lie end to end
	Axes    []Axis  // at least one, from the innermost outwards
}

// An Axis repeats what the axes within it hold.
type Axis struct {
	Count, Stride int // the stride is in bytes
}

// Len returns the bytes in all the runs.
func (l *Layout) Len() int {
	bytes := l.Run
	for _, axis := range l.Axes {
		bytes *= axis.Count
	}
	return bytes
}

// Pack copies the runs of spread end to end into packed.
func (l *Layout) Pack(packed, spread []byte) {
	l.eachRun(l.Axes, spread, func(run []byte) { packed = packed[copy(packed, run):] })
}

// Unpack is the reverse of Pack. packed may end early.
func (l *Layout) Unpack(spread, packed []byte) {
	l.eachRun(l.Axes, spread, func(run []byte) { packed = packed[copy(run, packed):] })
}

func (l *Layout) eachRun(axes []Axis, spread []byte, f func(run []byte)) {
	outer, inner := axes[len(axes)-1], axes[:len(axes)-1]
	for i := range outer.Count {
		if rest := spread[i*outer.Stride:]; len(inner) == 0 {
			f(rest[:l.Run])
		} else {
			l.eachRun(inner, rest, f)
		}
	}
}

// A program has few layouts and uses them often, so the datatypes of the first
// mostKept are kept until shutdown. Any other is made for its call.
const mostKept, mostKeptAxes = 1024, 4

type layoutKey struct {
	element Handle
	run     int
	axes    [mostKeptAxes]Axis
}

var kept = struct {
	sync.RWMutex
	byLayout  map[layoutKey]Handle
	datatypes map[Handle]bool
}{byLayout: map[layoutKey]Handle{}, datatypes: map[Handle]bool{}}

// Datatype returns a datatype of which one element is the whole layout. Release
// must follow, and may as soon as the call that takes it has returned.
func (l *Layout) Datatype() (Handle, error) {
	if len(l.Axes) > mostKeptAxes {
		return l.build()
	}
	key := layoutKey{element: l.Element.Type, run: l.Run}
	copy(key.axes[:], l.Axes)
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
	}
	return datatype, err
}

// Release follows Datatype. On a nil Layout it does nothing.
func (l *Layout) Release(datatype Handle) {
	if l == nil {
		return
	}
	kept.RLock()
	isKept := kept.datatypes[datatype]
	kept.RUnlock()
	if !isKept {
		_ = FreeType(datatype) // this fails only after shutdown
	}
}

func (l *Layout) build() (Handle, error) {
	return newType(func(made *C.handle) C.int {
		length, inner := l.Run/max(l.Element.Bytes, 1), C.handle(cmp.Or(l.Element.Type, byteType))
		for i, axis := range l.Axes {
			code := C.mr_Type_create_hvector(C.int(axis.Count), C.int(length), C.int64_t(axis.Stride), inner, made)
			if i > 0 {
				C.mr_Type_free(&inner)
			}
			if code != 0 {
				return code
			}
			length, inner = 1, *made
		}
		return 0
	})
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
