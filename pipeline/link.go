package pipeline

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/millrace-hpc/millrace/collectives"
	"github.com/millrace-hpc/millrace/internal/panics"
	"github.com/millrace-hpc/millrace/internal/stage"
	"github.com/millrace-hpc/millrace/internal/topology"
	"github.com/millrace-hpc/millrace/sparse"
)

// links are a rank's part in passing rows straight from device to device: see
// [stage.Linker]. A packet then carries only a slot's number and the rows' IDs, and the
// receiver sends the number back when the slot may be filled again.
type links[T sparse.Float] struct {
	linker stage.Linker[T] // nil if the device is none
	// free holds the outlet's slots that have come back. It is nil if there is no outlet.
	free chan stage.Slot
	// returning is held to send a slot back, which any job may do.
	returning sync.Mutex
	// handovers has, on rank 0, how each rank's results leave it.
	handovers []handover
}

// A handover is how a stage's results go to the next.
type handover struct {
	Linked bool
	// WhyNot is empty unless the two devices are of a kind to be linked, and on one machine.
	WhyNot string
}

func (h handover) String() string {
	if h.Linked {
		return "device"
	}
	return "host"
}

// A linkMessage is a step in setting up a link, or the reason that it went no further.
// It is empty if the devices are not of a kind to be linked.
type linkMessage struct {
	Data    []byte
	Machine string // of an address
	WhyNot  string
}

// connect opens the shortest ways for rows to reach the device and leave it, once it holds its stage.
func (w *worker[T]) connect(ctx context.Context) error {
	return panics.Catch(func() error {
		w.pinInputs()
		return w.openLinks(ctx)
	})
}

// openLinks links each two consecutive stages that can be, and tells rank 0 the outcome.
// The receiver gives its address, the sender makes an offer, and the receiver proves it.
func (w *worker[T]) openLinks(ctx context.Context) error {
	rank, layers := w.group.Rank(), w.plan.SpanOf(w.group.Rank())
	w.linker, _ = w.device.(stage.Linker[T])
	receives, sends := w.receivesRows(rank), w.receivesRows(rank+1)

	// pass sends a message one rank up or down the pipeline, and returns the one from the other side.
	pass := func(step int, mine linkMessage) (theirs linkMessage, err error) {
		key, tells, hears := w.key("link"), sends, receives
		if step < 0 {
			tells, hears = receives, sends
		}
		if tells {
			err = collectives.SendValue(ctx, key, rank+step, mine)
		}
		if hears && err == nil {
			theirs, _, err = collectives.RecvValue[linkMessage](ctx, key, rank-step)
		}
		return theirs, err
	}

	var address linkMessage
	if receives && w.linker != nil {
		address = linkMessage{Data: w.linker.Address(), Machine: topology.ThisHost().Machine}
	}
	to, err := pass(-1, address)
	if err != nil {
		return err
	}

	var offer linkMessage
	if len(to.Data) > 0 && w.linker != nil && to.Machine == topology.ThisHost().Machine {
		err = errors.New("folding compares rows on the host")
		if !w.fold {
			offer.Data, err = w.linker.Offer(to.Data, w.plan.Batch, w.layers[layers.End].In)
		}
		if err != nil {
			offer = linkMessage{WhyNot: err.Error()}
		}
	}
	answer, err := pass(+1, offer)
	if err != nil {
		return err
	}
	if len(answer.Data) > 0 {
		if err := w.linker.Accept(ctx, answer.Data); err != nil {
			answer = linkMessage{WhyNot: err.Error()}
		}
	}
	if answer, err = pass(-1, answer); err != nil {
		return err
	}

	mine := handover{Linked: len(answer.Data) > 0, WhyNot: answer.WhyNot}
	if mine.Linked {
		w.free = make(chan stage.Slot, stage.LinkSlots)
		for slot := range stage.Slot(stage.LinkSlots) {
			w.free <- slot + 1
		}
	} else if len(offer.Data) > 0 {
		if err := w.linker.CloseOutlet(); err != nil {
			return err
		}
	}
	return w.gatherHandovers(ctx, mine)
}

// receivesRows reports whether a rank has a stage other than a first.
func (w *worker[T]) receivesRows(rank int) bool { return w.plan.SpanOf(rank).First > 0 }

func (w *worker[T]) gatherHandovers(ctx context.Context, mine handover) (err error) {
	key := w.key("handover")
	if rank := w.group.Rank(); rank != 0 {
		if w.receivesRows(rank + 1) {
			err = collectives.SendValue(ctx, key, 0, mine)
		}
		return err
	}
	w.handovers = make([]handover, len(w.plan.Spans))
	w.handovers[0] = mine
	for rank := 1; rank < len(w.handovers) && err == nil; rank++ {
		if w.receivesRows(rank + 1) {
			w.handovers[rank], _, err = collectives.RecvValue[handover](ctx, key, rank)
		}
	}
	// The first stands for all, since they mostly share a cause.
	if rank := slices.IndexFunc(w.handovers, func(h handover) bool { return h.WhyNot != "" }); rank >= 0 {
		w.warn("rank %d hands over to rank %d through the host: %s", rank, rank+1, w.handovers[rank].WhyNot)
	}
	return err
}

// takeSlot waits for a slot of the outlet that a job may fill. It returns zero if there is no outlet.
func (w *worker[T]) takeSlot(ctx context.Context) (stage.Slot, error) {
	if w.free == nil {
		return 0, nil
	}
	select {
	case slot := <-w.free:
		return slot, nil
	default:
		return w.slotReturned(ctx)
	}
}

func (w *worker[T]) slotReturned(ctx context.Context) (stage.Slot, error) {
	var slot [1]int64
	_, _, err := collectives.RecvInto(ctx, w.key("slots"), w.group.Rank()+1, slot[:])
	return stage.Slot(slot[0]), err
}

// slotsOf says where the rows of a job on some packets are, and where its results go.
func (w *worker[T]) slotsOf(ctx context.Context, packets []*packet[T], out stage.Slot) stage.Slots {
	slots := stage.Slots{Out: out}
	if packets[0].slot == 0 {
		return slots
	}
	for _, p := range packets {
		slots.In = append(slots.In, p.slot)
	}
	slots.Read = func(slot stage.Slot) error {
		w.returning.Lock()
		defer w.returning.Unlock()
		return collectives.Send(ctx, w.key("slots"), w.group.Rank()-1, []int64{int64(slot)})
	}
	return slots
}

// closeTogether is the last that each rank does, once nothing is in flight. No rank frees its
// outlet until all have closed their inlets.
func (w *worker[T]) closeTogether(ctx context.Context) (err error) {
	// Collect the slots that were sent back, so that the group can carry another pipeline.
	for out := cap(w.free) - len(w.free); out > 0 && err == nil; out-- {
		_, err = w.slotReturned(ctx)
	}
	if w.linker != nil {
		err = cmp.Or(err, w.linker.CloseInlet())
	}
	if err == nil {
		err = collectives.Barrier(ctx, w.key("closed"))
	}
	if w.linker != nil && err == nil {
		err = w.linker.CloseOutlet()
	}
	return err
}
