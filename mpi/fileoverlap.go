package mpi

import (
	"slices"
)

// A footprint says which bytes of a file a view may hold. They lie from Start to End, and
// for each period, within Width bytes after Start plus some multiple of its Stride.
type footprint struct {
	Start, End int64
	Periods    [4]period // the outermost ones; the Stride of an unused one is zero
}

type period struct{ Stride, Width int64 }

func (v fileView) footprint() (p footprint) {
	if v.Len == 0 {
		return p
	}
	p.Start, p.End = v.byteOf(0), v.offset+int64(v.End*v.unit)
	width := v.End - v.Start
	for i := range min(len(v.Axes), len(p.Periods)) {
		outer := v.Axes[len(v.Axes)-1-i]
		width -= (outer.Count - 1) * outer.Stride
		stride := int64(outer.Stride * v.unit)
		if i > 0 && p.Periods[i-1].Stride%stride != 0 {
			break
		}
		p.Periods[i] = period{stride, int64(width * v.unit)}
	}
	return p
}

// width returns the least Width that holds for some stride.
func (p footprint) width(stride int64) int64 {
	width := p.End - p.Start
	for _, own := range p.Periods {
		if own.Stride != 0 && own.Stride%stride == 0 {
			width = own.Width
		}
	}
	return width
}

// avoids reports whether two footprints are sure to have no byte in common, as two tiles of one array are.
func (p footprint) avoids(q footprint) bool {
	if p.End <= q.Start || q.End <= p.Start {
		return true
	}
	if q.Start < p.Start {
		p, q = q, p
	}
	return slices.ContainsFunc(slices.Concat(p.Periods[:], q.Periods[:]), func(by period) bool {
		if by.Stride == 0 {
			return false
		}
		shift := (q.Start - p.Start) % by.Stride
		return p.width(by.Stride) <= shift && q.width(by.Stride) <= by.Stride-shift
	})
}

// viewsLieApart reports whether no byte is in the views of two ranks. It is collective.
func viewsLieApart(c *Comm, own footprint) (bool, error) {
	all, err := AllgatherValue(c, own)
	if err != nil {
		return false, err
	}
	overlaps := slices.ContainsFunc(all[:c.rank], func(other footprint) bool { return !own.avoids(other) })
	return AllreduceValue(c, !overlaps, LAnd)
}
