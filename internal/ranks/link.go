package ranks

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/millrace-hpc/millrace/collectives"
	"github.com/millrace-hpc/millrace/internal/stage"
	"github.com/millrace-hpc/millrace/internal/topology"
	"github.com/millrace-hpc/millrace/sparse"
)

// Links are one rank's part in passing rows straight from each device to that of the next
// rank: see [stage.Linker]. A link is set up in three messages, and its slots then go round:
//
//	rank r                           rank r+1
//	  │ ◀──────────────── address ────── │
//	  │ ── offer ──────────────────────▶ │   reads a test pattern from each slot
//	  │ ◀────── the offer, accepted ──── │
//	  │                                  │
//	  │ ── slot and rows' IDs ─────────▶ │   the caller sends these
//	  │ ◀──────── slot, once read ────── │
type Links[T sparse.Float] struct {
	// Sending says that this rank has a link to the next. If not, WhyNot gives the reason,
	// which is empty unless the two devices are of a kind to be linked, and on one machine.
	Sending bool
	WhyNot  string

	receiving bool // from the rank before
	group     *collectives.Group
	device    stage.Device[T]
	linker    stage.Linker[T] // the same device, or nil if it can't be linked
	// free holds the slots that this rank may fill.
	free chan stage.Slot
	// returning is held to send a slot back, which any job may do.
	returning sync.Mutex
}

// Traffic says what a rank exchanges with its neighbours.
type Traffic struct {
	// Receives and Sends say that rows come from the rank before, and go to the next.
	Receives, Sends bool
	// Rows and Width are the most that it sends at once.
	Rows, Width int
	// NeedsHost, if not empty, is why what it sends must pass through the host.
	NeedsHost string
}

// A linkMessage is a step in setting up a link, or the reason that it went no further.
// It is empty if the devices are not of a kind to be linked.
type linkMessage struct {
	Data    []byte
	Machine string // of an address
	WhyNot  string
}

func refusedOr(data []byte, err error) linkMessage {
	if err != nil {
		return linkMessage{WhyNot: err.Error()}
	}
	return linkMessage{Data: data}
}

// OpenLinks links each two consecutive ranks that can be. Every rank calls it, once its device holds its layers.
func OpenLinks[T sparse.Float](ctx context.Context, group *collectives.Group, device stage.Device[T], t Traffic) (*Links[T], error) {
	l := &Links[T]{group: group, device: device}
	l.linker, _ = device.(stage.Linker[T])
	machine := topology.ThisHost().Machine

	var address linkMessage
	if t.Receives && l.linker != nil {
		address = linkMessage{Data: l.linker.Address(), Machine: machine}
	}
	to, err := l.pass(ctx, -1, t.Receives, t.Sends, address)
	if err != nil {
		return nil, err
	}

	var offer linkMessage
	if len(to.Data) > 0 && l.linker != nil && to.Machine == machine {
		if offer.WhyNot = t.NeedsHost; t.NeedsHost == "" {
			offer = refusedOr(l.linker.Offer(to.Data, t.Rows, t.Width))
		}
	}
	answer, err := l.pass(ctx, +1, t.Sends, t.Receives, offer)
	if err != nil {
		return nil, err
	}

	if len(answer.Data) > 0 {
		answer = refusedOr(answer.Data, l.linker.Accept(ctx, answer.Data))
		l.receiving = answer.WhyNot == ""
	}
	if answer, err = l.pass(ctx, -1, t.Receives, t.Sends, answer); err != nil {
		return nil, err
	}

	l.Sending, l.WhyNot = len(answer.Data) > 0, answer.WhyNot
	if l.Sending {
		l.free = make(chan stage.Slot, stage.LinkSlots)
		for slot := range stage.Slot(stage.LinkSlots) {
			l.free <- slot + 1
		}
	} else if len(offer.Data) > 0 {
		err = l.linker.CloseOutlet()
	}
	return l, err
}

// pass sends a message one rank up or down if it tells, and returns the one from the other side if it hears.
func (l *Links[T]) pass(ctx context.Context, step int, tells, hears bool, mine linkMessage) (theirs linkMessage, err error) {
	key := l.group.Key("millrace link")
	if tells {
		err = collectives.SendValue(ctx, key, l.group.Rank()+step, mine)
	}
	if hears && err == nil {
		theirs, _, err = collectives.RecvValue[linkMessage](ctx, key, l.group.Rank()-step)
	}
	return theirs, err
}

// TakeSlot waits for a slot that a job may fill. It returns zero if this rank is not [Links.Sending].
func (l *Links[T]) TakeSlot(ctx context.Context) (stage.Slot, error) {
	if !l.Sending {
		return 0, nil
	}
	select {
	case slot := <-l.free:
		return slot, nil
	default:
		return l.slotReturned(ctx)
	}
}

func (l *Links[T]) slotKey() collectives.Key { return l.group.Key("millrace slots") }

func (l *Links[T]) slotReturned(ctx context.Context) (stage.Slot, error) {
	var slot [1]int64
	_, _, err := collectives.RecvInto(ctx, l.slotKey(), l.group.Rank()+1, slot[:])
	return stage.Slot(slot[0]), err
}

// Run runs a job whose parts are in the slots in, unless that is nil, and whose results
// go to the slot out, unless that is zero. It sends back each slot that it has read.
func (l *Links[T]) Run(ctx context.Context, job stage.Job[T], in []stage.Slot, out stage.Slot) (time.Duration, error) {
	if in == nil && out == 0 {
		return l.device.Run(ctx, job)
	}
	return l.linker.RunLinked(ctx, job, stage.Slots{In: in, Out: out, Read: func(slot stage.Slot) error {
		l.returning.Lock()
		defer l.returning.Unlock()
		return collectives.Send(ctx, l.slotKey(), l.group.Rank()-1, []int64{int64(slot)})
	}})
}

// Close is for every rank to call, once nothing is in flight. No rank frees its slots until all have stopped reading.
func (l *Links[T]) Close(ctx context.Context) (err error) {
	// Collect the slots that were sent back, so that the group can be linked again.
	for out := cap(l.free) - len(l.free); out > 0 && err == nil; out-- {
		_, err = l.slotReturned(ctx)
	}
	if l.linker != nil {
		err = cmp.Or(err, l.linker.CloseInlet())
	}
	if err == nil {
		err = collectives.Barrier(ctx, l.group.Key("millrace closed"))
	}
	if l.linker != nil && err == nil {
		err = l.linker.CloseOutlet()
	}
	return err
}
