package cpu

import (
	"sort"

	"github.com/millrace-hpc/millrace/internal/kernel/scan"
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
		overflowed = th.examine(t.data, t.used, 0, th.out)
	}
	out.addIDs(t, overflowed, &th.steps.best)
}

// runTail computes the last product a window of neurons at a time, and examines each while it is
// in cache. It drops the rows that have died, and returns those that have overflowed.
func (th *thread[T]) runTail(t *tile[T]) (overflowed laneSet) {
	op, window := &th.tail[0], th.pool.get()
	chosen := th.choose(op, t, t.used)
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
		overflowed |= th.examine(window.data, t.used, chosen.first, width)
		parts, chosen.first = parts[n:], chosen.first+width
	}
	chosen.done()
	th.pool.put(window)
	if th.tailDrops {
		t.used = live
	}
	return overflowed
}

// examine looks for the best classes among width neurons, of which data begins with the
// one numbered first. It returns the lanes that hold an infinity or a NaN there.
func (th *thread[T]) examine(data []T, used laneSet, first, width int) (overflowed laneSet) {
	if th.finished.Best.Top > 0 {
		th.steps.offer(group[T]{data, 0, width}, first, used, nanIsLeast)
	}
	if scan.Finite(data[:slotAt[T](width)]) {
		return 0
	}
	for j := range width {
		for lane := range (used &^ overflowed).all() {
			if data[slotAt[T](j)+lane]*0 != 0 {
				overflowed |= 1 << lane
			}
		}
	}
	return overflowed
}
