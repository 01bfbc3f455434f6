// Package classify finds equal items by hashing.
package classify

import "math/bits"

// Equal sorts items 0 to n-1 into classes of equal items, numbered in order
// of appearance. It returns each item's class and each class's first item.
func Equal(n int, hash func(int) uint64, equal func(i, j int) bool) (class, firsts []int32) {
	class = make([]int32, n)
	var hashes []uint64

	// An open-addressed table, at most half full, of class numbers plus one.
	table := make([]int32, 2<<bits.Len(uint(n)))
	mask := uint64(len(table) - 1)
	for i := range n {
		h := hash(i)
		slot := h & mask
		for ; table[slot] != 0; slot = (slot + 1) & mask {
			if c := table[slot] - 1; hashes[c] == h && equal(int(firsts[c]), i) {
				break
			}
		}
		if table[slot] == 0 {
			firsts, hashes = append(firsts, int32(i)), append(hashes, h)
			table[slot] = int32(len(firsts))
		}
		class[i] = table[slot] - 1
	}
	return class, firsts
}
