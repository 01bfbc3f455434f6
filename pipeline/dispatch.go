package pipeline

import (
	"slices"
	"sync"

	"github.com/millrace-hpc/millrace/internal/stage"
	"github.com/millrace-hpc/millrace/pipeline/internal/plan"
	"github.com/millrace-hpc/millrace/sparse"
)

// A batch is small if it fills fewer than smallTiles tiles. A small batch
// costs much more for each row, since every batch reads all the weights.
const smallTiles = 4

// A ticket is some rows from one call, at most a batch, and the place where their results will be put.
type ticket[T sparse.Float] struct {
	// inputs is nil if the copy that gets the ticket reads the rows itself.
	inputs  *stage.Rows[T]
	firstID int
	// continued says that the caller gets these rows in one output with those of its next ticket.
	continued bool
	// These two are complete when done is closed.
	out sparse.Output[T]
	err error
	// sent, unless it is nil, is closed when the rows leave for a copy.
	sent, done chan struct{}
}

// A dispatcher sends tickets to the copies of the pipeline, first come first
// served, and gathers those that have had to wait into one batch.
//
// A small batch is held back while each stage of a copy already has one, so that
// later calls can join it. No timer is involved, and a lone caller never waits.
// This is Minshall's variant of Nagle's algorithm, as TCP has it.
type dispatcher[T sparse.Float] struct {
	// feeds holds the batches on their way to each copy's first stage. None ever fills.
	feeds []chan *packet[T]
	// A batch has at most batchRows rows, and is small with fewer than smallRows.
	batchRows, smallRows int
	stages, width        int
	// drained is closed once the dispatcher is closed and has no tickets left.
	drained chan struct{}

	// mu guards the fields below, and keeps each feed in order of row ID.
	mu      sync.Mutex
	waiting []*ticket[T]
	// free has a copy's number once for each batch that the copy has room for.
	free []int
	// By copy: the batches in flight, oldest first, and how many of them are small.
	inFlight        [][]sentBatch[T]
	small           []int
	tickets         int // waiting or in flight
	nextID, batches int
	closed          bool
}

type sentBatch[T sparse.Float] struct {
	tickets []*ticket[T]
	small   bool
}

// newDispatcher serves a plan whose first layer takes width neurons.
func newDispatcher[T sparse.Float](p *plan.Plan, width, tileRows int) *dispatcher[T] {
	copies := p.Copies()
	d := &dispatcher[T]{
		batchRows: p.Batch, smallRows: min(p.Batch, smallTiles*tileRows), stages: p.Stages, width: width,
		drained: make(chan struct{}), inFlight: make([][]sentBatch[T], copies), small: make([]int, copies),
	}
	for range copies {
		d.feeds = append(d.feeds, make(chan *packet[T], p.InFlight))
	}
	for i := range copies * p.InFlight {
		d.free = append(d.free, i%copies)
	}
	return d
}

// add queues a ticket, unless the dispatcher is closed.
func (d *dispatcher[T]) add(t *ticket[T]) (added bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.closed {
		return false
	}
	d.waiting = append(d.waiting, t)
	d.tickets++
	d.dispatchLocked()
	return true
}

// withdraw takes a ticket out of the queue, unless it has been sent.
func (d *dispatcher[T]) withdraw(t *ticket[T]) (withdrawn bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	at := slices.Index(d.waiting, t)
	if at < 0 {
		return false
	}
	d.waiting = slices.Delete(d.waiting, at, at+1)
	d.forgetLocked(1)
	d.dispatchLocked()
	return true
}

// oldest returns the tickets of the oldest n batches that a copy has in flight.
func (d *dispatcher[T]) oldest(copyIndex, n int) (tickets []*ticket[T]) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, b := range d.inFlight[copyIndex][:n] {
		tickets = append(tickets, b.tickets...)
	}
	return tickets
}

// release gives the room of those batches to others.
func (d *dispatcher[T]) release(copyIndex, n int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, b := range d.inFlight[copyIndex][:n] {
		if d.free = append(d.free, copyIndex); b.small {
			d.small[copyIndex]--
		}
		d.forgetLocked(len(b.tickets))
	}
	d.inFlight[copyIndex] = slices.Delete(d.inFlight[copyIndex], 0, n)
	d.dispatchLocked()
}

// close refuses further tickets. It is called once.
func (d *dispatcher[T]) close() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.closed = true
	d.forgetLocked(0)
}

func (d *dispatcher[T]) forgetLocked(tickets int) {
	if d.tickets -= tickets; d.closed && d.tickets == 0 {
		close(d.drained)
	}
}

// dispatchLocked sends batches for as long as tickets wait and copies have room.
func (d *dispatcher[T]) dispatchLocked() {
	for len(d.waiting) > 0 && len(d.free) > 0 {
		count, rows := d.nextBatchLocked()
		// A batch that the next ticket can't join would gain nothing by waiting.
		small := rows < d.smallRows && count == len(d.waiting)
		at := slices.IndexFunc(d.free, func(copyIndex int) bool { return !small || d.small[copyIndex] < d.stages })
		if at < 0 {
			return
		}
		copyIndex, tickets := d.free[at], slices.Clone(d.waiting[:count])
		d.free, d.waiting = slices.Delete(d.free, at, at+1), slices.Delete(d.waiting, 0, count)
		if d.inFlight[copyIndex] = append(d.inFlight[copyIndex], sentBatch[T]{tickets, small}); small {
			d.small[copyIndex]++
		}
		d.feeds[copyIndex] <- d.packLocked(copyIndex, tickets)
	}
}

// nextBatchLocked returns how many of the first waiting tickets make a batch, and their rows.
func (d *dispatcher[T]) nextBatchLocked() (count, rows int) {
	for _, t := range d.waiting {
		if count > 0 && (t.inputs == nil || d.waiting[0].inputs == nil || rows+t.out.Rows > d.batchRows) {
			break
		}
		count, rows = count+1, rows+t.out.Rows
	}
	return count, rows
}

// packLocked gives the rows of some tickets their IDs, and makes one packet of them.
func (d *dispatcher[T]) packLocked(copyIndex int, tickets []*ticket[T]) *packet[T] {
	p := &packet[T]{batch: d.batches, batches: 1, copyIndex: copyIndex, ranges: make([]rowRange, len(tickets))}
	d.batches++
	for i, t := range tickets {
		t.firstID, d.nextID = d.nextID, d.nextID+t.out.Rows
		p.ranges[i] = rowRange{ID: int64(t.firstID), First: int64(t.out.First), Rows: int64(t.out.Rows)}
		if t.sent != nil {
			close(t.sent)
		}
	}
	first, last := tickets[0], tickets[len(tickets)-1]
	inputs := first.inputs
	if len(tickets) > 1 {
		parts := make([]*stage.Rows[T], len(tickets))
		for i, t := range tickets {
			parts[i] = t.inputs
		}
		inputs = gather(d.width, parts)
	}
	if inputs != nil {
		p.rows, p.borrowed = numbered(inputs, first.firstID, last.firstID+last.out.Rows-first.firstID), true
	}
	return p
}
