package mpi

import (
	"cmp"
	"math"
	"slices"

	"github.com/millrace-hpc/millrace/internal/libmpi"
)

// A division is how the caller of a "v" collective divides a buffer among ranks.
type division struct {
	counts, displs []int
	placed         bool // or else the shares lie end to end
}

func endToEnd(counts []int) division       { return division{counts: counts} }
func placed(counts, displs []int) division { return division{counts, displs, true} }

// mostInShares returns the largest count or displacement that the library takes.
func mostInShares() int {
	if libmpi.HasLargeCounts() {
		return math.MaxInt
	}
	return math.MaxInt32
}

// countable refuses a count or a displacement that the library cannot be given.
func (p *plan) countable(n int) int {
	if n > math.MaxInt32 && n > mostInShares() {
		p.refuse(ErrCount, "%d elements are more than the %d that this MPI can count in this call", n, math.MaxInt32)
	}
	return n
}

// shares checks a division among some ranks against its buffer, which may have room to spare.
func (p *plan) shares(name string, b []byte, d division, ranks int) libmpi.Shares {
	shares := libmpi.NewShares(ranks)
	if len(d.counts) != ranks {
		p.refuse(ErrCount, "%s has %d counts for %d ranks", name, len(d.counts), ranks)
	} else if d.placed && len(d.displs) != ranks {
		p.refuse(ErrCount, "%s has %d displacements for %d ranks", name, len(d.displs), ranks)
	}
	at, length := 0, len(b)/p.Unit
	for rank := 0; rank < ranks && p.err == nil; rank++ {
		if d.placed {
			at = d.displs[rank]
		}
		n := d.counts[rank]
		if n < 0 {
			p.refuse(ErrCount, "%s has the count %d for rank %d", name, n, rank)
		} else if at < 0 || n > length-at {
			p.refuse(ErrCount, "%s has %d elements, too few for rank %d's %d at %d", name, length, rank, n, at)
		}
		shares.Set(rank, p.countable(at), p.countable(n))
		at += n
	}
	return shares
}

// apart refuses shares that overlap, as those that are received must not.
func (p *plan) apart(d division) {
	if p.err != nil || !d.placed {
		return
	}
	var order []int
	for rank, n := range d.counts {
		if n > 0 {
			order = append(order, rank)
		}
	}
	slices.SortFunc(order, func(a, b int) int { return cmp.Compare(d.displs[a], d.displs[b]) })
	for i := 1; i < len(order); i++ {
		if a, b := order[i-1], order[i]; d.displs[a]+d.counts[a] > d.displs[b] {
			p.refuse(ErrBuffer, "the shares of ranks %d and %d overlap in recv", a, b)
		}
	}
}

// countedShares requires that d divides whole, with part as long as this rank's share.
func (p *plan) countedShares(wholeName string, whole []byte, partName string, part []byte, d division) libmpi.Shares {
	shares := p.shares(wholeName, whole, d, p.comm.size)
	at, n := shares.Of(p.comm.rank)
	p.holds(partName, part, n, "this rank's count")
	p.inPlaceIf(part, whole, at, n)
	return shares
}
