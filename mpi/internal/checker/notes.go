package checker

import (
	"slices"

	"github.com/millrace-hpc/millrace/mpi/internal/stacks"
)

// A page is a rank's notes on consecutive collectives of one communicator. Programs
// repeat a few calls, so it lists each distinct one once, and then has a byte for each call.
type page struct {
	First       uint64 // how many calls came before
	Digest, End uint64 // of the signatures of those calls, and with the page's own too
	Notes       []*note
	Order       []uint8 // indices into Notes
}

// A note is one distinct call, from one line.
type note struct {
	Signature uint64
	Text      string // written as the page is sent
	Closing   bool

	call  Call
	stack stacks.Stack
	index uint8
	next  *note // the one that followed it last time
}

const (
	// A communicator's first page is short, since most have few collectives.
	notesInPage, callsInFirstPage, callsInPage = 256, 64, 16 << 10
	// searchedNotes is how many of the latest notes a call is compared with, before it gets one of its own.
	searchedNotes = 16
)

// noteOf finds or adds the note of a call, in a page that has room.
func (p *page) noteOf(call *Call, stack stacks.Stack) *note {
	trimmed := false
	for _, n := range slices.Backward(p.Notes[max(len(p.Notes)-searchedNotes, 0):]) {
		if !n.stack.Begins(&stack) {
			continue
		}
		if n.call == *call {
			return n
		}
		stack, trimmed = n.stack, true
	}
	if !trimmed {
		stack.Trim()
	}
	n := &note{Signature: call.signature(), Closing: call.Closing, call: *call, stack: stack, index: uint8(len(p.Notes))}
	p.Notes = append(p.Notes, n)
	return n
}

func (p *page) last() uint64 { return p.First + uint64(len(p.Order)) }

// digestAfter returns the digest after the page's first n calls.
func (p *page) digestAfter(n int) uint64 {
	signatures, digest := p.signatures(), p.Digest
	for i, index := range p.Order[:n] {
		digest += term(signatures[index], p.First+uint64(i))
	}
	return digest
}

func (p *page) at(i int) *note { return p.Notes[p.Order[i]] }

// signatures returns those of the notes, in the form that a long loop reads most quickly.
func (p *page) signatures() (all [notesInPage]uint64) {
	for i, n := range p.Notes {
		all[i] = n.Signature
	}
	return all
}

// term returns what a call adds to a digest, after some calls. The factor is odd, and so loses nothing.
func term(signature, before uint64) uint64 { return signature * (2*before + 1) }

// pages are in the order of their calls, and none is empty. There may be gaps between them.
type pages []page

// mostPages bounds the memory for a rank that is far ahead of its neighbour.
const mostPages = 64

// add appends pages. Past the bound it keeps the earliest and the last, whose
// digest still shows whether the ranks have agreed in between.
func (ps *pages) add(more ...page) {
	if *ps = append(*ps, more...); len(*ps) > mostPages {
		*ps = slices.Delete(*ps, mostPages-1, len(*ps)-1)
	}
}

// skip drops the first page's calls up to a number.
func (ps *pages) skip(to uint64) {
	p := &(*ps)[0]
	if to >= p.last() {
		*ps = slices.Delete(*ps, 0, 1)
		return
	}
	n := int(to - p.First)
	digest := p.digestAfter(n)
	p.First, p.Digest, p.Order = to, digest, p.Order[n:]
}

// A difference is the first place where two ranks' notes are known to differ.
type difference struct {
	number      uint64 // of the call, from 1
	own, theirs *note
	earlier     bool // these two calls may match, but some before them did not
}

// compare drops the calls that both ranks have made, up to any difference.
func compare(own, theirs *pages) (difference, bool) {
	for len(*own) > 0 && len(*theirs) > 0 {
		switch a, b := &(*own)[0], &(*theirs)[0]; {
		case a.First < b.First:
			own.skip(b.First)
		case a.First > b.First:
			theirs.skip(a.First)
		case a.Digest != b.Digest:
			return difference{a.First + 1, a.at(0), b.at(0), true}, true
		case a.last() == b.last() && a.End == b.End:
			*own, *theirs = slices.Delete(*own, 0, 1), slices.Delete(*theirs, 0, 1)
		default:
			n := min(len(a.Order), len(b.Order))
			ofA, ofB, orderOfB := a.signatures(), b.signatures(), b.Order[:n]
			for i, index := range a.Order[:n] {
				if ofA[index] != ofB[orderOfB[i]] {
					return difference{a.First + uint64(i) + 1, a.at(i), b.at(i), false}, true
				}
			}
			end := a.First + uint64(n)
			own.skip(end)
			theirs.skip(end)
		}
	}
	return difference{}, false
}
