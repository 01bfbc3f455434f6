package layout

import "slices"

// sources returns the sources that the neurons of a block share.
func (m *Matrix) sources(block []int32) []int32 {
	sources, _ := m.Column(int(block[0]))
	return sources
}

// orderBlocks returns the blocks in an order in which each shares as many sources as it can with
// the one before it, so that those are still in cache. It takes time linear in the blocks' sources.
func (m *Matrix) orderBlocks() [][]int32 {
	// With few edges for each source, little is shared, and the search would take more memory than the layer.
	if len(m.Blocks) < 3 || m.Edges() < 2*m.In {
		return m.Blocks
	}
	readers := m.listReaders()
	done, votes := make([]bool, len(m.Blocks)), make([]int32, len(m.Blocks))
	order := make([][]int32, 0, len(m.Blocks))
	var voted []int32
	for start := range m.Blocks {
		for block := int32(start); !done[block]; {
			done[block], order = true, append(order, m.Blocks[block])
			// Each source votes for its first reader that is still to come. With no votes, this walk ends.
			voted = voted[:0]
			for _, source := range m.sources(m.Blocks[block]) {
				if reader, found := readers.first(source, done); found {
					votes[reader]++
					voted = append(voted, reader)
				}
			}
			for _, reader := range voted {
				if votes[reader] > votes[block] {
					block = reader
				}
			}
			for _, reader := range voted {
				votes[reader] = 0
			}
		}
	}
	return order
}

// readerLists has a linked list, for each source, of the blocks that read it.
type readerLists struct {
	heads []int32 // indexes of links, in which zero ends a list
	links []readerLink
}

type readerLink struct{ block, next int32 }

func (m *Matrix) listReaders() *readerLists {
	links := 1
	for _, block := range m.Blocks {
		links += m.Degree(block[0])
	}
	r := &readerLists{heads: make([]int32, m.In), links: make([]readerLink, 1, links)}
	for i, block := range slices.Backward(m.Blocks) {
		for _, source := range m.sources(block) {
			r.links = append(r.links, readerLink{int32(i), r.heads[source]})
			r.heads[source] = int32(len(r.links) - 1)
		}
	}
	return r
}

// first returns the lowest block that reads a source and is not done. It unlinks those before it.
func (r *readerLists) first(source int32, done []bool) (block int32, found bool) {
	at := r.heads[source]
	for at != 0 && done[r.links[at].block] {
		at = r.links[at].next
	}
	r.heads[source] = at
	return r.links[at].block, at != 0
}
