package cpu

import (
	"iter"
	"math/bits"

	"github.com/millrace-hpc/millrace/internal/raw"
	"github.com/millrace-hpc/millrace/internal/stage"
	"github.com/millrace-hpc/millrace/sparse"
)

const (
	// A slot holds one neuron's activations for all the rows of a tile.
	slotBytes = 128
	slotWords = slotBytes / 4
	maxLanes  = slotWords

	// runNeurons is how many neurons in a row have adjacent slots.
	runNeurons = 32
)

// lanes returns the number of rows in a tile.
func lanes[T sparse.Float]() int { return slotBytes / raw.Size[T]() }

// slotOffset returns the byte offset of a neuron's slot in a tile. Slot 0 is
// always zero. The gaps keep neurons that lie a power of two apart, as sources
// often do, out of the same cache set.
func slotOffset(neuron int) uint32 {
	j := uint32(neuron)
	return (1 + j + j/runNeurons + j/(runNeurons*runNeurons)) * slotBytes
}

// element turns a byte offset into an index.
func element[T sparse.Float](offset uint32) int { return int(offset / uint32(raw.Size[T]())) }

// slotAt returns the index of a neuron's first lane, which is also the length
// of a tile that holds the neurons before it.
func slotAt[T sparse.Float](neuron int) int { return element[T](slotOffset(neuron)) }

// A laneSet has one bit for each lane.
type laneSet uint32

func firstLanes(n int) laneSet { return laneSet(uint64(1)<<n - 1) }

func (s laneSet) count() int { return bits.OnesCount32(uint32(s)) }

func (s laneSet) all() iter.Seq[int] {
	return func(yield func(int) bool) {
		for ; s != 0 && yield(bits.TrailingZeros32(uint32(s))); s &= s - 1 {
		}
	}
}

// A tile is the activations of a few rows at one layer. Lanes that are not in
// use hold leftovers, which are computed along with the rest and ignored.
type tile[T sparse.Float] struct {
	data []T
	used laneSet
	ids  [maxLanes]int
}

// A row is one row of a job, dense if it has no index.
type row[T sparse.Float] struct {
	id    int
	index []int32
	value []T
}

func rowOf[T sparse.Float](rows *stage.Rows[T], i int) row[T] {
	if rows.Sparse == nil {
		return row[T]{id: rows.IDs[i], value: rows.Row(i)}
	}
	index, value := rows.Sparse.Row(i)
	return row[T]{rows.IDs[i], index, value}
}

// fill puts rows into the first lanes. It uses up the slice.
func (t *tile[T]) fill(rows []row[T], width int, dense bool) {
	t.used = firstLanes(len(rows))
	for lane, r := range rows {
		t.ids[lane] = r.id
	}
	if dense {
		t.fillDense(rows, width)
	} else {
		t.fillSparse(rows, width)
	}
}

func (t *tile[T]) fillDense(rows []row[T], width int) {
	for first := 0; first < width; first += runNeurons {
		run, end := t.data[slotAt[T](first):], min(first+runNeurons, width)
		for lane := range rows {
			for j, x := range rows[lane].value[first:end] {
				run[j*lanes[T]()+lane] = x
			}
		}
	}
}

func (t *tile[T]) fillSparse(rows []row[T], width int) {
	// A wide tile is filled a piece at a time, so that the writes stay in L2.
	const piece = 2048
	for first := 0; first < width; first += piece {
		end := min(first+piece, width)
		clear(t.data[slotAt[T](first):slotAt[T](end)])
		for lane := range rows {
			r := &rows[lane]
			n := scatter(t.data[lane:], r.index, r.value, int32(end))
			r.index, r.value = r.index[n:], r.value[n:]
		}
	}
}

// scatter writes the entries below end into a lane, and returns their number.
func scatter[T sparse.Float](lane []T, index []int32, value []T, end int32) int {
	value = value[:len(index)]
	for k, j := range index {
		if j >= end {
			return k
		}
		lane[slotAt[T](int(j))] = value[k]
	}
	return len(index)
}

// drain appends the rows in use to rows, with width activations each.
func (t *tile[T]) drain(rows []row[T], width int) []row[T] {
	values, start := make([]T, t.used.count()*width), len(rows)
	for lane := range t.used.all() {
		rows, values = append(rows, row[T]{id: t.ids[lane], value: values[:width]}), values[width:]
	}
	for first := 0; first < width; first += runNeurons {
		run, end, next := t.data[slotAt[T](first):], min(first+runNeurons, width), start
		for lane := range t.used.all() {
			out := rows[next].value[first:end]
			for j := range out {
				out[j] = run[j*lanes[T]()+lane]
			}
			next++
		}
	}
	return rows
}

// take moves rows from another tile into the free lanes of this one, until
// this one is full or the other is empty.
func (t *tile[T]) take(other *tile[T], width int, move moveKernel) {
	words := slotWords / lanes[T]()
	var from [slotWords]uint32
	var to uint32
	for lane := range (firstLanes(lanes[T]()) &^ t.used).all() {
		if other.used == 0 {
			break
		}
		source := bits.TrailingZeros32(uint32(other.used))
		other.used &^= 1 << source
		t.used |= 1 << lane
		t.ids[lane] = other.ids[source]
		for w := range words {
			from[lane*words+w] = uint32(source*words + w)
			to |= 1 << (lane*words + w)
		}
	}
	n := slotAt[T](width)
	move(raw.Slice[uint32](raw.Bytes(t.data[:n])), raw.Slice[uint32](raw.Bytes(other.data[:n])), &from, to)
}
