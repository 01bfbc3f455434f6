package libmpi

// #include "shim.h"
import "C"

import (
	"runtime/cgo"
	"unsafe"
)

// A Combine sets each of n elements at inout to that at in, combined with it.
// MPI calls it on the goroutine that is in [Collective.Run]. It must not panic.
type Combine func(in, inout unsafe.Pointer, n int)

// NewGoOp returns an operation that calls the Combine of whichever Collective uses it.
func NewGoOp(commutative bool) (Handle, error) {
	var made C.handle
	err := nonblockingCall(func() C.int { return C.mr_create_go_op(C.bool(commutative), &made) })
	return Handle(made), err
}

func (c *Collective) runCombining(comm Handle) C.int {
	combiner := cgo.NewHandle(c.Combine)
	defer combiner.Delete()
	call := c.inC(comm)
	return C.mr_combining(&call, address(c.Send, 0), address(c.Recv, 1), C.uintptr_t(combiner))
}

//export mrCombine
func mrCombine(combiner C.uintptr_t, in, inout unsafe.Pointer, n C.int) {
	cgo.Handle(combiner).Value().(Combine)(in, inout, int(n))
}
