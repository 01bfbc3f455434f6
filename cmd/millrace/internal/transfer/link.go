package transfer

import (
	"cmp"
	"context"

	"github.com/millrace-hpc/millrace/collectives"
	"github.com/millrace-hpc/millrace/internal/stage"
)

// A chain is a rank's part in the links from each rank's device to the next's.
type chain struct {
	group  *collectives.Group
	linker stage.Linker[float32]
	sent   int // jobs, which fill the slots in turn
}

// open links all ranks, or returns on all of them why two can't be linked. Either way, close must follow.
func (c *chain) open(ctx context.Context, rows int) (whyNot string, err error) {
	rank := c.group.Rank()
	addresses, err := collectives.AllGatherValues(ctx, c.group.Key("transfer addresses"), c.linker.Address())
	if err != nil {
		return "", err
	}
	var offer []byte
	var refusal error
	if rank+1 < len(addresses) {
		offer, refusal = c.linker.Offer(addresses[rank+1], rows, width)
	}
	offers, err := collectives.AllGatherValues(ctx, c.group.Key("transfer offers"), offer)
	if err != nil {
		return "", err
	}
	if rank > 0 && len(offers[rank-1]) > 0 {
		refusal = cmp.Or(refusal, c.linker.Accept(ctx, offers[rank-1]))
	}
	if refusal != nil {
		whyNot = refusal.Error()
	}
	reasons, err := collectives.AllGatherValues(ctx, c.group.Key("transfer links"), whyNot)
	return cmp.Or(reasons...), err
}

// send runs a job into the next slot, once that has come back, and sends the rows' IDs and the slot.
func (c *chain) send(ctx context.Context, job stage.Job[float32]) error {
	if c.sent >= stage.LinkSlots {
		if err := c.awaitSlot(ctx); err != nil {
			return err
		}
	}
	slot := c.sent%stage.LinkSlots + 1
	c.sent++
	if _, err := c.linker.RunLinked(ctx, job, stage.Slots{Out: stage.Slot(slot)}); err != nil {
		return err
	}
	return collectives.Send(ctx, c.group.Key("transfer notice"), c.group.Rank()+1, append(job.Out.IDs, slot))
}

func (c *chain) awaitSlot(ctx context.Context) error {
	_, _, err := collectives.Recv[byte](ctx, c.group.Key("transfer slot"), c.group.Rank()+1)
	return err
}

// receive runs a job on the rows that the rank before has sent.
func (c *chain) receive(ctx context.Context, job stage.Job[float32]) error {
	notice, from, err := collectives.Recv[int](ctx, c.group.Key("transfer notice"), c.group.Rank()-1)
	if err != nil {
		return err
	}
	rows := len(notice) - 1
	job.In = []stage.Rows[float32]{{Width: width, IDs: notice[:rows]}}
	_, err = c.linker.RunLinked(ctx, job, stage.Slots{
		In:   []stage.Slot{stage.Slot(notice[rows])},
		Read: func(stage.Slot) error { return collectives.Send(ctx, c.group.Key("transfer slot"), from, []byte{}) },
	})
	return err
}

func (c *chain) close(ctx context.Context) error {
	for range min(c.sent, stage.LinkSlots) {
		if err := c.awaitSlot(ctx); err != nil {
			return err
		}
	}
	if err := c.linker.CloseInlet(); err != nil {
		return err
	}
	if err := collectives.Barrier(ctx, c.group.Key("transfer clock")); err != nil {
		return err
	}
	return c.linker.CloseOutlet()
}
