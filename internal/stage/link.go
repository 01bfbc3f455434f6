package stage

import (
	"context"
	"time"

	"github.com/millrace-hpc/millrace/sparse"
)

// A Pinner is a device that can read rows where they lie in host memory, and so
// need not first copy them.
type Pinner[T sparse.Float] interface {
	// Pin prepares the arrays of a batch for that, if it can. They must be in Go's
	// heap, where the device keeps them until it is closed.
	Pin(batch *sparse.Batch[T])
}

// A Linker is a device that can hand its results to the next stage's device without
// their passing through the host. The two may be in different processes.
//
// A link is [LinkSlots] slots in the sender's memory. A job of the sender's fills a slot,
// and a job of the receiver's reads it. The caller carries the slot's number and the
// rows' IDs from the one to the other, and the number back once the slot has been read.
// A device has at most one outlet, which is a link that it sends on, and one inlet.
type Linker[T sparse.Float] interface {
	// Address returns what a sender must know of this device to offer it a link.
	Address() []byte
	// Offer opens an outlet whose slots each hold up to rows rows of the given width,
	// and returns what the receiver must accept. It follows the loading of layers.
	Offer(to []byte, rows, width int) (offer []byte, err error)
	// Accept opens the inlet, and proves it by reading a pattern from each slot. No slot
	// may be filled until it has returned. After an error from Offer or Accept, the
	// device is as it was.
	Accept(ctx context.Context, offer []byte) error
	// RunLinked is [Device.Run] with some rows in slots. Those have no Values, and
	// their IDs are in the order in which the sender left them.
	RunLinked(ctx context.Context, job Job[T], slots Slots) (time.Duration, error)
	// CloseInlet closes the inlet, if there is one.
	CloseInlet() error
	// CloseOutlet frees the slots, if there are any. The receiver must first have closed
	// its inlet or failed to accept. Where that can't be known, close the device instead.
	CloseOutlet() error
}

// An InletTimer is a [Linker] that can tell what its inlet costs.
type InletTimer interface {
	// TimeInlet returns how long the device takes to read a whole slot. No slot may be in use.
	TimeInlet() (time.Duration, error)
}

// LinkSlots is how many slots a link has: two for jobs to fill while a third is read.
const LinkSlots = 3

// A Slot is one of a link's, numbered from 1. Zero stands for host memory.
type Slot int

// Slots says where the rows of a job are.
type Slots struct {
	// In has the inlet's slot for each part of the job's In, or is nil if the parts are
	// in host memory.
	In []Slot
	// Read is called for each slot of In as soon as the sender may fill it again.
	Read func(Slot) error
	// Out is the outlet's slot for the job's Out, or zero.
	Out Slot
}
