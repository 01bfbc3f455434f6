package pattern

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

// repeat returns a pattern with one more axis, and the indices that it should pick.
func repeat(t *testing.T, random *rand.Rand, p Pattern, picks []int) (Pattern, []int) {
	axis := Axis{random.IntN(4), max(p.End-p.Start, 1) + random.IntN(3)}
	var all []int
	for i := range axis.Count {
		for _, index := range picks {
			all = append(all, index+i*axis.Stride)
		}
	}
	p, ok := p.Along(axis)
	require.True(t, ok)
	return p, all
}

// draw returns a box or a list, whose parts mostly begin near the end of the last.
func draw(t *testing.T, random *rand.Rand, start, depth int) (p Pattern, picks []int) {
	if depth == 0 || random.IntN(3) == 0 {
		p = Span(start, []int{1, 2, 70}[random.IntN(3)])
		for i := range p.Len {
			picks = append(picks, start+i)
		}
		for range random.IntN(3) {
			p, picks = repeat(t, random, p, picks)
		}
		return p, picks
	}
	var parts []Pattern
	for range random.IntN(5) {
		part, more := draw(t, random, start, depth-1)
		parts, picks = append(parts, part), append(picks, more...)
		if start = max(max(part.End, start)+random.IntN(8)-1, 0); random.IntN(8) == 0 {
			start = random.IntN(300)
		}
	}
	p, ok := Join(slices.Values(parts))
	require.True(t, ok)
	return p, picks
}

func TestAgainstIndices(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 2000 {
		p, want := draw(t, random, random.IntN(200), 2)
		if random.IntN(3) == 0 {
			p, want = repeat(t, random, p, want)
		}
		var walked, indexed []int
		for start, n := range p.Runs {
			for i := range n {
				walked, indexed = append(walked, start+i), append(indexed, p.Index(len(indexed)))
			}
		}
		require.True(t, slices.Equal(want, walked) && slices.Equal(want, indexed), "%v, %v, not %v", walked, indexed, want)
		require.Equal(t, len(want), p.Len)
		if p.Len == 0 {
			continue
		}
		sorted := slices.Sorted(slices.Values(want))
		require.Equal(t, [2]int{sorted[0], sorted[p.Len-1] + 1}, [2]int{p.Start, p.End})

		index, repeats := p.Repeated()
		require.Equal(t, len(slices.Compact(slices.Clone(sorted))) < p.Len, repeats)
		require.True(t, !repeats || sorted[slices.Index(sorted, index)+1] == index)
		from, to, descends := p.Descent()
		require.Equal(t, !slices.IsSorted(want), descends)
		require.Equal(t, !descends && !repeats && p.End-p.Start == p.Len, p.IsRun())
		if descends {
			require.True(t, from > to && slices.Contains(want, from) && slices.Contains(want, to))
			continue
		}
		for range 10 {
			end := random.IntN(p.End + 3)
			below, _ := slices.BinarySearch(want, end)
			require.Equal(t, below, p.Below(end))
		}
	}
}

// These would exhaust any memory if a box were spelled out, or a bitmap covered the array.
func TestHugePatterns(t *testing.T) {
	column, _ := Span(0, 1).Along(Axis{1 << 40, 4})
	p, _ := Join(slices.Values([]Pattern{column, Span(1<<50, 1<<50)}))
	_, repeats := p.Repeated()
	require.False(t, repeats)
	require.Equal(t, 1<<50+5, p.Index(1<<40+5))

	p, _ = Join(slices.Values([]Pattern{Span(1<<60, 1), Span(0, 1), Span(1<<60, 1)}))
	index, _ := p.Repeated()
	require.Equal(t, 1<<60, index)

	_, fits := Join(slices.Values([]Pattern{Span(0, math.MaxInt), Span(0, 1)}))
	require.False(t, fits)
}
