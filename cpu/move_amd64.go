package cpu

import "unsafe"

// vectorWords is the 32-bit words in an AVX2 vector.
const vectorWords = 8

// A shuffle moves words from one vector of a slot to one vector of another.
type shuffle struct {
	// Word i is replaced by word from[i]%8 if the top bit of from[i] is set.
	from     [vectorWords]uint32
	dst, src uint32 // byte offsets in the slots
}

// moveAVX2 is a moveKernel. AVX2 permutes within one vector only, so it takes a
// shuffle for each run of words that have both of their vectors in common.
func moveAVX2(dst, src []uint32, from *[slotWords]uint32, to uint32) {
	var shuffles [slotWords]shuffle
	n := 0
	for word := range laneSet(to).all() {
		next := shuffle{dst: uint32(word) &^ (vectorWords - 1) * 4, src: from[word] &^ (vectorWords - 1) * 4}
		if n == 0 || next.dst != shuffles[n-1].dst || next.src != shuffles[n-1].src {
			shuffles[n], n = next, n+1
		}
		shuffles[n-1].from[word%vectorWords] = 1<<31 | from[word]
	}
	if n > 0 {
		shuffleAVX2(dst, src, unsafe.Slice(&shuffles[0].from[0], n*int(unsafe.Sizeof(shuffle{})/4)))
	}
}
