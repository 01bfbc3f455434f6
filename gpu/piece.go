//go:build cuda

package gpu

import (
	"errors"
	"iter"

	"github.com/millrace-hpc/millrace/internal/raw"
	"github.com/millrace-hpc/millrace/internal/stage"
	"github.com/millrace-hpc/millrace/sparse"
)

// Rows are checked before they reach a device, but may lie in memory that others can
// write, such as a mapped file. So what decides an address is checked again as it is used.
var (
	errBadOffsets = errors.New("the inputs have changed since they were checked: a row's offsets are out of range")
	errBadIndex   = errors.New("the inputs have changed since they were checked: an index is out of range")
)

// A piece is as many of a job's rows as go to the device at once. It refers to
// their values, and does not copy them.
type piece struct {
	ids []int
	// values are dense rows if start is empty. Otherwise all three are CSR.
	start           []int64
	values, indices [][]byte
	bytes           int // of all three
	// segments take the place of all those if the rows are in the inlet's slots.
	segments []segment
}

// A segment is rows in a slot, from the start of a tile.
type segment struct {
	slot        stage.Slot
	first, rows int
	last        bool // of the slot's
}

func (p *piece) empty() {
	clear(p.values)
	clear(p.indices)
	*p = piece{ids: p.ids[:0], start: p.start[:0], values: p.values[:0], indices: p.indices[:0], segments: p.segments[:0]}
}

// pieces cuts rows into pieces of at most maxRows rows, which is whole tiles, and maxBytes
// bytes. Any one row must fit. Each piece is written over the last, in p.
func pieces[T sparse.Float](p *piece, parts []stage.Rows[T], slots []stage.Slot, maxRows, maxBytes int) iter.Seq2[*piece, error] {
	return func(yield func(*piece, error) bool) {
		defer p.empty()
		for i := range parts {
			part := &parts[i]
			for first := 0; first < len(part.IDs); {
				end := min(len(part.IDs), first+maxRows-len(p.ids))
				var err error
				switch {
				case slots != nil:
					if end < len(part.IDs) {
						end -= end % tileRows[T]()
					}
					if end > first {
						p.segments = append(p.segments, segment{slots[i], first, end - first, end == len(part.IDs)})
					}
				case part.Sparse != nil:
					end, err = takeSparse(p, part, first, end, maxBytes)
				default:
					values := raw.Bytes(part.Values[first*part.Width : end*part.Width])
					p.values, p.bytes = append(p.values, values), p.bytes+len(values)
				}
				if err != nil {
					yield(nil, err)
					return
				}
				p.ids = append(p.ids, part.IDs[first:end]...)
				if first = end; first < len(part.IDs) {
					if !yield(p, nil) {
						return
					}
					p.empty()
				}
			}
		}
		if len(p.ids) > 0 {
			yield(p, nil)
		}
	}
}

// takeSparse adds as many of the rows from first up to end as fit, and returns the next.
// It reads each of their offsets once.
func takeSparse[T sparse.Float](p *piece, part *stage.Rows[T], first, end, maxBytes int) (next int, err error) {
	if len(p.start) == 0 {
		p.start, p.bytes = append(p.start, 0), 8
	}
	b, entryBytes := part.Sparse, 4+raw.Size[T]()
	lo, most := b.Start[first], int64(min(len(b.Index), len(b.Value)))
	if lo < 0 || lo > most {
		return 0, errBadOffsets
	}
	hi, shift := lo, p.start[len(p.start)-1]-lo
	for next = first; next < end; next++ {
		rowEnd := b.Start[next+1]
		if rowEnd < hi || rowEnd > min(most, hi+int64(part.Width)) {
			return 0, errBadOffsets
		}
		bytes := p.bytes + 8 + int(rowEnd-hi)*entryBytes
		if bytes > maxBytes {
			break
		}
		p.start, p.bytes, hi = append(p.start, rowEnd+shift), bytes, rowEnd
	}
	p.values, p.indices = append(p.values, raw.Bytes(b.Value[lo:hi])), append(p.indices, raw.Bytes(b.Index[lo:hi]))
	return next, nil
}
