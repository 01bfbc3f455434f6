package nonzero

import "math/bits"

// A mask has a bit for each of 64 elements, which is set if that is not zero. Going by
// masks takes no branch on each element: the zeros of a pruned layer lie at random.
type mask = uint64

const maskBits = 64

// Mark sets one bit of masks for each element of a list that is not zero, and clears the others. A NaN is not zero.
func Mark[E Float](masks []uint64, list []E) { mark(masks, list) }

// markPortable sets the masks of a row, which may end within the last.
func markPortable[E Float](masks []mask, row []E) {
	for i := range masks {
		var m mask
		for j, x := range row[i*maskBits : min((i+1)*maskBits, len(row))] {
			var bit mask
			if x != 0 {
				bit = 1
			}
			m |= bit << (j % maskBits)
		}
		masks[i] = m
	}
}

func count(masks []mask) (n int) {
	for _, m := range masks {
		n += bits.OnesCount64(m)
	}
	return n
}

// compress lists the marked elements of a row. It stops when index is full, since the
// row may be in a file that has changed since it was counted.
func compress[T, E Float](index []int32, value []T, row []E, masks []mask) {
	value = value[:len(index)]
	if len(index) == len(row) {
		for j, x := range row {
			index[j], value[j] = int32(j), T(x)
		}
		return
	}
	n := 0
	for i, m := range masks {
		for ; m != 0 && n < len(index); m, n = m&(m-1), n+1 {
			j := i*maskBits + bits.TrailingZeros64(m)
			index[n], value[n] = int32(j), T(row[j])
		}
	}
}
