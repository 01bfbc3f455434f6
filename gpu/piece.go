//go:build cuda

package gpu

import (
	"iter"

	"github.com/millrace-hpc/millrace/internal/raw"
	"github.com/millrace-hpc/millrace/internal/stage"
	"github.com/millrace-hpc/millrace/sparse"
)

// A piece is as many of a job's rows as go to the device at once. It refers to
// their values, and does not copy them.
type piece struct {
	ids []int
	// values are dense rows if start is empty. Otherwise all three are CSR.
	start           []int64
	values, indices [][]byte
}

// bytes returns the piece as it lies on the device. Each array is aligned, since
// none has wider numbers than the one before.
func (p *piece) bytes() [][]byte {
	return append(append([][]byte{raw.Bytes(p.start)}, p.values...), p.indices...)
}

// pieces cuts rows into pieces of at most maxRows rows and maxBytes bytes. Any
// one row must fit. Each piece is written over the last, in p.
func pieces[T sparse.Float](p *piece, parts []stage.Rows[T], maxRows, maxBytes int) iter.Seq[*piece] {
	entryBytes := 4 + raw.Size[T]()
	empty := func() {
		clear(p.values)
		clear(p.indices)
		p.ids, p.start, p.values, p.indices = p.ids[:0], p.start[:0], p.values[:0], p.indices[:0]
	}

	// take adds as many rows from first on as fit, and returns the next.
	take := func(part *stage.Rows[T], first int) int {
		end := min(len(part.IDs), first+maxRows-len(p.ids))
		if b := part.Sparse; b == nil {
			p.values = append(p.values, raw.Bytes(part.Values[first*part.Width:end*part.Width]))
		} else {
			if len(p.start) == 0 {
				p.start = append(p.start, 0)
			}
			shift := p.start[len(p.start)-1] - b.Start[first]
			for i := first; i < end; i++ {
				entries := b.Start[i+1] + shift
				if 8*(len(p.start)+1)+int(entries)*entryBytes > maxBytes {
					end = i
					break
				}
				p.start = append(p.start, entries)
			}
			lo, hi := b.Start[first], b.Start[end]
			p.values, p.indices = append(p.values, raw.Bytes(b.Value[lo:hi])), append(p.indices, raw.Bytes(b.Index[lo:hi]))
		}
		p.ids = append(p.ids, part.IDs[first:end]...)
		return end
	}

	return func(yield func(*piece) bool) {
		defer empty()
		for i := range parts {
			part := &parts[i]
			for next := 0; next < len(part.IDs); {
				if next = take(part, next); next < len(part.IDs) {
					if !yield(p) {
						return
					}
					empty()
				}
			}
		}
		if len(p.ids) > 0 {
			yield(p)
		}
	}
}
