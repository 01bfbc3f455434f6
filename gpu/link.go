//go:build cuda

package gpu

import (
	"bytes"
	"crypto/rand"
	"encoding/gob"
	"errors"
	"fmt"
	mathrand "math/rand/v2"
	"sync"

	"github.com/millrace-hpc/millrace/gpu/internal/driver"
	"github.com/millrace-hpc/millrace/internal/stage"
)

// A link passes tiles from one device's outlet to another's inlet: see [stage.Linker].
//
// The sender copies a job's tiles into a slot, and records the slot's event. The receiver
// waits for that event, copies the tiles out, and waits for its copy before it gives the slot
// back. Between processes, CUDA IPC shares the slots and the events. A process can't open
// its own handles, so within one the inlet points at the outlet.

var _ stage.Linker[float32] = (*device[float32])(nil)

// process tells this process from all others, even those that have its ID in another container.
var process = rand.Text()

// outlets holds the open outlets of this process, by their offers' seeds.
var outlets sync.Map

var errHandoverDisabled = errors.New(disableVariable + " names handover")

// An offer describes an outlet to its receiver.
type offer struct {
	Process string
	// Rows and Width are the most that a slot holds, and SlotBytes is its size.
	Rows, Width, SlotBytes int
	// Seed makes the pattern in the slots.
	Seed [32]byte
	// These are for another process.
	Memory driver.Handle
	Events [stage.LinkSlots]driver.Handle
}

func (o *offer) encode() ([]byte, error) {
	var b bytes.Buffer
	err := gob.NewEncoder(&b).Encode(o)
	return b.Bytes(), err
}

func decodeOffer(encoded []byte) (o offer, err error) {
	if err := gob.NewDecoder(bytes.NewReader(encoded)).Decode(&o); err != nil {
		return o, fmt.Errorf("the offer of a link is damaged: %w", err)
	}
	return o, nil
}

// pattern returns what each slot ends with until its first use. It is new for each link, so
// that nothing left in memory by another can pass for it.
func (o *offer) pattern() (bySlot [stage.LinkSlots][]byte) {
	random := mathrand.NewChaCha8(o.Seed)
	for i := range bySlot {
		bySlot[i] = make([]byte, min(o.SlotBytes, 4<<10))
		_, _ = random.Read(bySlot[i]) // it never fails
	}
	return bySlot
}

// A linkEnd is the slots of a link, as one of its ends sees them.
type linkEnd struct {
	offer
	memory driver.Pointer
	filled [stage.LinkSlots]driver.Event
}

func (l *linkEnd) slot(s stage.Slot) driver.Pointer {
	return l.memory + driver.Pointer(int(s-1)*l.SlotBytes)
}

// tail returns the place of the last bytes of a slot.
func (l *linkEnd) tail(s stage.Slot, bytes int) driver.Pointer {
	return l.slot(s) + driver.Pointer(l.SlotBytes-bytes)
}

func (l *linkEnd) check(s stage.Slot, rows, width int) error {
	switch {
	case s < 1 || s > stage.LinkSlots:
		return fmt.Errorf("a link has no slot %d", s)
	case rows > l.Rows || width != l.Width:
		return fmt.Errorf("%d rows of %d neurons do not fit a link's slot of %d × %d", rows, width, l.Rows, l.Width)
	}
	return nil
}

// Address implements [stage.Linker].
func (d *device[T]) Address() []byte { return []byte(process) }

// checkSlots refuses slots that the device's links don't have, or that don't fit the job.
func (d *device[T]) checkSlots(job *stage.Job[T], r *schedule, slots stage.Slots) error {
	if slots.In != nil && (d.inlet == nil || slots.Read == nil || len(slots.In) != len(job.In)) {
		return errors.New("rows in slots need an inlet, a slot for each part, and a function to give them back")
	}
	for i, slot := range slots.In {
		if err := d.inlet.check(slot, len(job.In[i].IDs), r.layers[0].In); err != nil {
			return err
		}
	}
	switch {
	case slots.Out == 0:
		return nil
	case d.outlet == nil:
		return errors.New("rows can't go to a slot, since the device has no outlet")
	}
	return d.outlet.check(slots.Out, 0, r.last().Out)
}
