package shm

import (
	"cmp"
	"slices"
)

// extents are the free parts of an arena or a staging area, in order and never adjacent.
type extents []extent

type extent struct{ offset, size int }

// take returns the lowest offset that has room, which is also the likeliest to
// be in cache.
func (free *extents) take(size int) (offset int, ok bool) {
	i := slices.IndexFunc(*free, func(e extent) bool { return e.size >= size })
	if i < 0 {
		return 0, false
	}
	e := (*free)[i]
	if (*free)[i] = (extent{e.offset + size, e.size - size}); e.size == size {
		*free = slices.Delete(*free, i, i+1)
	}
	return e.offset, true
}

func (free *extents) give(offset, size int) {
	i, _ := slices.BinarySearchFunc(*free, offset, func(e extent, offset int) int { return cmp.Compare(e.offset, offset) })
	*free = slices.Insert(*free, i, extent{offset, size}).joined(i + 1).joined(i)
}

// joined merges extent i into the one before it, if they touch.
func (free extents) joined(i int) extents {
	if i == 0 || i >= len(free) || free[i-1].offset+free[i-1].size != free[i].offset {
		return free
	}
	free[i-1].size += free[i].size
	return slices.Delete(free, i, i+1)
}
