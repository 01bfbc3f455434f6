package cpu

import (
	"sort"

	"github.com/millrace-hpc/millrace/internal/program/layout"
)

// finish adds the rows of a tile that has passed the last stop to the thread's output.
func (th *thread[T]) finish(t *tile[T]) {
	out := th.finished
	if out.Width > 0 {
		t.arrange(nil, th.out, th.pool)
		out.addValues(t, th.pool.work.square, th.kernels.transpose)
		return
	}
	th.steps.span = t.span()
	th.steps.best.reset(out.Best.Top, th.steps.span)
	var overflowed laneSet
	if len(th.tail) > 0 {
		overflowed = th.runTail(t)
	} else {
		t.arrange(nil, th.out, th.pool)
		overflowed = th.steps.best.offer(group[T]{t.data, 0, th.out}, 0, t.used, nanIsLeast)
	}
	out.addIDs(t, overflowed, &th.steps.best)
}

// runTail computes the last product a window of neurons at a time, and offers each to the selection
// while it is in cache. It drops the rows that have died, and returns those that have overflowed.
func (th *thread[T]) runTail(t *tile[T]) (overflowed laneSet) {
	op := &th.tail[0]
	chosen := th.choose(op, t, t.used)
	window := th.pool.get()
	chosen.dst = window.data
	var live laneSet
	for parts := chosen.parts; len(parts) > 0; {
		// A window has a band for each thread that will work on it.
		width := min((1+th.member.team.idle())*layout.Band, layout.Window, op.Out-chosen.first)
		n := sort.Search(len(parts), func(i int) bool { return parts[i].first >= chosen.first+width })
		th.live = th.member.multiply(parts[:n], op.Weights.shared, chosen.operands)
		for _, activation := range th.tail[1:] {
			th.steps.mapWith(activation.Formula, window.data, window.data, width, T(activation.P), T(activation.Q))
		}
		live |= th.liveLanes(th.tail, window, width, t.used&^live)
		overflowed |= th.steps.best.offer(group[T]{window.data, 0, width}, chosen.first, t.used, nanIsLeast)
		parts, chosen.first = parts[n:], chosen.first+width
	}
	chosen.done()
	th.pool.put(window)
	if th.tailDrops {
		t.used = live
	}
	return overflowed
}
