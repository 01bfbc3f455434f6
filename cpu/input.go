package cpu

import (
	"slices"
	"sort"
	"sync/atomic"

	"github.com/millrace-hpc/millrace/internal/stage"
	"github.com/millrace-hpc/millrace/sparse"
)

// A jobInput deals the rows of a job to its threads, a tile at a time.
type jobInput[T sparse.Float] struct {
	parts []stage.Rows[T]
	// starts[i] is the number of rows before part i, and the last is the total.
	starts []int
	dealt  atomic.Int64
}

func newJobInput[T sparse.Float](parts []stage.Rows[T]) *jobInput[T] {
	starts := make([]int, len(parts)+1)
	for i, part := range parts {
		starts[i+1] = starts[i] + len(part.IDs)
	}
	return &jobInput[T]{parts: parts, starts: starts}
}

func (in *jobInput[T]) rows() int  { return in.starts[len(in.parts)] }
func (in *jobInput[T]) tiles() int { return (in.rows() + lanes[T]() - 1) / lanes[T]() }

// next appends to rows a tile's worth that no thread has had, if any are left.
func (in *jobInput[T]) next(rows []row[T]) []row[T] {
	first := int(in.dealt.Add(1)-1) * lanes[T]()
	part := sort.SearchInts(in.starts, first+1) - 1
	for i := first; i < min(first+lanes[T](), in.rows()); i++ {
		for i >= in.starts[part+1] {
			part++
		}
		rows = append(rows, rowOf(&in.parts[part], i-in.starts[part]))
	}
	return rows
}

// fill writes rows of a width into a tile, which it enlarges if need be. It uses up the elements of rows.
func (t *tile[T]) fill(rows []row[T], width int, spares *pool[T], transpose transposeKernel[T]) {
	spares.fit(width)
	if len(t.data) < spares.length {
		t.swap(spares.get())
	}
	// A sparse row with no gaps has its values where a dense one does, and its indices can be left unread.
	if slices.ContainsFunc(rows, func(r row[T]) bool { return len(r.value) < width }) {
		t.fillSparse(rows, width)
		return
	}
	spare := spares.get()
	t.fillDense(rows, width, spare.data, transpose)
	spares.put(spare)
}

// A row is one row of a job. A dense one has no index.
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

// fillNeurons is how many neurons of a tile are filled at a time, so that they stay in L2 from one pass to the next.
const fillNeurons = 2048

// fillDense copies each row, from start to end as memory likes it read, into the squares
// of a spare tile's data. It then transposes those into this tile.
func (t *tile[T]) fillDense(rows []row[T], width int, spare []T, transpose transposeKernel[T]) {
	n := lanes[T]()
	for first := 0; first < width; first += fillNeurons {
		end := min(first+fillNeurons, width)
		for lane := range rows {
			spread(spare[lane*n:], rows[lane].value[first:end])
		}
		for j := first; j < end; j += n {
			transpose(t.data[slotAt[T](j):][:n*n], spare[slotAt[T](j-first):][:n*n])
		}
	}
}

// spread copies each slot's worth of a row to the slot of its first neuron.
func spread[T sparse.Float](data, row []T) {
	n, j := lanes[T](), 0
	for ; j+n <= len(row); j += n {
		copySlot(data[slotAt[T](j):], row[j:])
	}
	if j < len(row) {
		copy(data[slotAt[T](j):], row[j:])
	}
}

// fillSparse writes sparse rows into the tile, and leaves each element of rows empty.
func (t *tile[T]) fillSparse(rows []row[T], width int) {
	for first := 0; first < width; first += fillNeurons {
		end := min(first+fillNeurons, width)
		clear(t.data[slotAt[T](first):slotAt[T](end)])
		for lane := range rows {
			r := &rows[lane]
			n := scatter(t.data[lane:], r.index, r.value, int32(end))
			r.index, r.value = r.index[n:], r.value[n:]
		}
	}
}

// scatter writes the entries below end into a lane, and returns their number.
// Inlined, its loop would spill to the stack.
//
//go:noinline
func scatter[T sparse.Float](lane []T, index []int32, value []T, end int32) int {
	value, n := value[:len(index)], uint32(lanes[T]())
	k := 0
	// Four indices are loaded before any store, since on some machines a load waits
	// until the addresses of all the stores before it are known.
	for ; k+4 <= len(index) && index[k+3] < end; k += 4 {
		j, x := (*[4]int32)(index[k:]), (*[4]T)(value[k:])
		a, b, c, d := slotOf(uint32(j[0]))*n, slotOf(uint32(j[1]))*n, slotOf(uint32(j[2]))*n, slotOf(uint32(j[3]))*n
		lane[a], lane[b], lane[c], lane[d] = x[0], x[1], x[2], x[3]
	}
	for ; k < len(index) && index[k] < end; k++ {
		lane[slotOf(uint32(index[k]))*n] = value[k]
	}
	return k
}
