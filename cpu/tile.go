package cpu

import (
	"iter"
	"math/bits"
	"unsafe"

	"github.com/millrace-hpc/millrace/internal/program/layout"
	"github.com/millrace-hpc/millrace/internal/raw"
	"github.com/millrace-hpc/millrace/sparse"
)

const (
	// A slot holds one neuron's activations for all the rows of a tile.
	slotBytes = layout.SlotBytes
	slotWords = slotBytes / 4
	maxLanes  = slotWords

	// runNeurons is how many consecutive neurons have adjacent slots, before a gap.
	// A gap is a slot that is always zero, so each strip has one before it.
	runNeurons = layout.StripUnit
	// The pattern of the gaps repeats after periodNeurons.
	periodNeurons = runNeurons * runNeurons
)

// lanes returns the number of rows in a tile.
func lanes[T sparse.Float]() int { return slotBytes / raw.Size[T]() }

// slotOf returns the number of a neuron's slot in a tile. Slot 0 is always zero.
// The gaps keep neurons that lie a power of two apart, as sources often do, out
// of the same cache set. It is generic only because the compiler then inlines it
// where other packages instantiate this one's code.
func slotOf[N int | uint32](j N) N { return 1 + j + j/runNeurons + j/periodNeurons }

// slotOffset returns the byte offset of a neuron's slot.
func slotOffset(neuron int) uint32 { return uint32(slotOf(neuron)) * slotBytes }

// neuronAt is the inverse of slotOffset. It returns -1 for slot 0.
func neuronAt(offset uint32) int {
	const periodSlots = periodNeurons + runNeurons + 1
	slot := int(offset/slotBytes) - 1
	within := slot % periodSlots
	return slot/periodSlots*periodNeurons + within - within/(runNeurons+1)
}

// element turns a byte offset into an index.
func element[T sparse.Float](offset uint32) int { return int(offset / uint32(raw.Size[T]())) }

// slotAt returns the index of a neuron's first lane, which is also the length
// of a tile that holds the neurons before it.
func slotAt[T sparse.Float](neuron int) int { return slotOf(neuron) * lanes[T]() }

// copySlot copies a slot's worth of numbers, without the cost of a call.
func copySlot[T sparse.Float](dst, src []T) {
	_, _ = dst[lanes[T]()-1], src[lanes[T]()-1]
	to, from := (*[slotBytes]byte)(unsafe.Pointer(&dst[0])), (*[slotBytes]byte)(unsafe.Pointer(&src[0]))
	*to = *from
}

// A laneSet has one bit for each lane.
type laneSet uint32

func firstLanes(n int) laneSet { return laneSet(uint64(1)<<n - 1) }

func (s laneSet) count() int { return bits.OnesCount32(uint32(s)) }

func (s laneSet) first() int { return bits.TrailingZeros32(uint32(s)) }

func (s laneSet) all() iter.Seq[int] {
	return func(yield func(int) bool) {
		for s != 0 && yield(s.first()) {
			s &= s - 1
		}
	}
}

// A tile is the activations of a few rows at one layer. Lanes that are not in
// use hold leftovers, which are computed along with the rest and ignored.
type tile[T sparse.Float] struct {
	data      []T
	placement *placement
	used      laneSet
	ids       [maxLanes]int
	// from is an argument of the move kernel, which would otherwise escape to the heap.
	from [slotWords]uint32
}

// span returns one more than the last lane in use.
func (t *tile[T]) span() int { return bits.Len32(uint32(t.used)) }

// take moves rows from another tile into the free lanes of this one, until
// this one is full or the other is empty. Both have the same placement.
func (t *tile[T]) take(other *tile[T], width int, move moveKernel) {
	words := slotWords / lanes[T]()
	var to uint32
	for lane := range (firstLanes(lanes[T]()) &^ t.used).all() {
		if other.used == 0 {
			break
		}
		source := other.used.first()
		other.used &^= 1 << source
		t.used |= 1 << lane
		t.ids[lane] = other.ids[source]
		for w := range words {
			t.from[lane*words+w] = uint32(source*words + w)
			to |= 1 << (lane*words + w)
		}
	}
	n := (slotOf(t.placement.extentOf(width)) + moveSlots - 1) &^ (moveSlots - 1) * lanes[T]()
	move(raw.Slice[uint32](raw.Bytes(t.data[:n])), raw.Slice[uint32](raw.Bytes(other.data[:n])), &t.from, to)
}
