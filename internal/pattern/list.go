package pattern

import (
	"iter"
	"math"
	"math/bits"
	"sort"
	"sync"
	"sync/atomic"
)

// A List is two or more patterns, one after another. They may come in any order, and overlap. None has a List of its own.
type List struct {
	// ID is one that no other List has. It can stand for the list in a cache without keeping it alive.
	ID    uint64
	parts []part

	longestRun, longestAxis int
	ascends                 bool // each part begins after the end of the last
	descent                 struct{ from, to int }
	repeated                func() (index int, found bool)
}

// A part is a Pattern made small, since a list of indices has one for each.
type part struct {
	start int
	picks int      // in this part and all before it
	box   *Pattern // nil for a run
}

var lastID atomic.Uint64

// Join returns the pattern that picks what each of some others does, in turn. One that
// has a List must have no axes. Join fails if the length would not fit an int.
func Join(patterns iter.Seq[Pattern]) (_ Pattern, ok bool) {
	l := &List{ascends: true}
	whole := Pattern{Start: math.MaxInt, List: l}
	for p := range patterns {
		if p.Len == 0 {
			continue
		}
		if p.Len > math.MaxInt-whole.Len {
			return Pattern{}, false
		}
		whole.Start, whole.End, whole.Len = min(whole.Start, p.Start), max(whole.End, p.End), whole.Len+p.Len
		if p.List == nil {
			l.add(p)
			continue
		}
		for i := range p.List.Parts() {
			l.add(p.List.Part(i))
		}
	}
	switch l.Parts() {
	case 0:
		return Pattern{}, true
	case 1:
		return l.Part(0), true
	}
	l.ID, l.repeated = lastID.Add(1), sync.OnceValues(l.findRepeated)
	return whole, true
}

// add merges a run with one that it continues.
func (l *List) add(p Pattern) {
	added := part{start: p.Start, picks: l.picksBefore(l.Parts()) + p.Len}
	if !p.IsRun() {
		added.box = new(p)
	}
	run, count := p.Longest()
	if n := l.Parts(); n > 0 {
		switch last := l.Part(n - 1); {
		case p.Start == last.End && p.IsRun() && last.IsRun():
			l.parts, added.start, run = l.parts[:n-1], last.Start, last.Run+p.Run
		case p.Start < last.End:
			l.ascends = false
			if l.descent.from == l.descent.to {
				l.descent.from, l.descent.to = last.End-1, p.Start
			}
		}
	}
	l.parts = append(l.parts, added)
	l.longestRun, l.longestAxis = max(l.longestRun, run), max(l.longestAxis, count)
}

// Parts returns how many patterns the list has.
func (l *List) Parts() int { return len(l.parts) }

// Part returns one of them.
func (l *List) Part(i int) Pattern {
	if box := l.parts[i].box; box != nil {
		return *box
	}
	return Span(l.parts[i].start, l.parts[i].picks-l.picksBefore(i))
}

// Ascends reports whether each pick has a higher index than the last.
func (l *List) Ascends() bool { return l.ascends }

func (l *List) picksBefore(part int) int {
	if part == 0 {
		return 0
	}
	return l.parts[part-1].picks
}

func (l *List) index(pick int) int {
	i := sort.Search(l.Parts(), func(i int) bool { return l.parts[i].picks > pick })
	part := l.Part(i)
	return part.Index(pick - l.picksBefore(i))
}

func (l *List) below(end int) int {
	i := sort.Search(l.Parts()-1, func(i int) bool { return l.Part(i).End > end })
	part := l.Part(i)
	return l.picksBefore(i) + part.Below(end)
}

// findRepeated marks each pick in a bitmap. That holds only the words that
// are not zero, so a few picks from a huge array take little memory.
func (l *List) findRepeated() (index int, found bool) {
	const wordBits = 64
	marked := map[int]uint64{}
	for i := range l.Parts() {
		part := l.Part(i)
		for at, left := range part.Runs {
			for left > 0 {
				word, bit := at/wordBits, at%wordBits
				n := min(left, wordBits-bit)
				picks, earlier := uint64(math.MaxUint64)>>(wordBits-n)<<bit, marked[word]
				if again := picks & earlier; again != 0 {
					return word*wordBits + bits.TrailingZeros64(again), true
				}
				marked[word], at, left = earlier|picks, at+n, left-n
			}
		}
	}
	return 0, false
}
