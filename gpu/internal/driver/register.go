//go:build cuda

package driver

// #include <cuda.h>
import "C"

import (
	"cmp"
	"runtime"
	"sync"
	"unsafe"
)

// A Registration is an array in Go's heap that has been page-locked where it lies. The
// driver allows one registration of an address in a process, so all devices share it.
type Registration struct {
	Memory Pinned

	holds   int
	context *Context // a hold of its own, since a registration ends with its context
	pinner  runtime.Pinner
}

var registry struct {
	sync.Mutex // guards all, and the holds of each
	all        map[*byte]*Registration
}

// Register takes a hold on the registration of an array, which it makes if there is none.
func (d Device) Register(array []byte) (*Registration, error) {
	registry.Lock()
	defer registry.Unlock()
	if r := registry.all[&array[0]]; r != nil {
		r.holds++
		return r, nil
	}
	context, err := d.Retain()
	if err != nil {
		return nil, err
	}
	r := &Registration{Memory: array, holds: 1, context: context}
	r.pinner.Pin(&array[0])
	err = context.Do(func(c *Calls) {
		c.note("cuMemHostRegister", check(C.cuMemHostRegister(r.Memory.pointer(), C.size_t(len(array)), C.CU_MEMHOSTREGISTER_PORTABLE)))
	})
	if err != nil {
		r.pinner.Unpin()
		return nil, cmp.Or(err, context.Release())
	}
	if registry.all == nil {
		registry.all = map[*byte]*Registration{}
	}
	registry.all[&array[0]] = r
	return r, nil
}

// Holds reports whether all of a slice lies in the registered array.
func (r *Registration) Holds(b []byte) bool {
	offset := uintptr(unsafe.Pointer(unsafe.SliceData(b))) - uintptr(r.Memory.pointer())
	return offset < uintptr(len(r.Memory)) && len(b) <= len(r.Memory)-int(offset)
}

// Release gives up a hold. The holder's copies from the array must have ended.
func (r *Registration) Release() error {
	registry.Lock()
	defer registry.Unlock()
	if r.holds--; r.holds > 0 {
		return nil
	}
	delete(registry.all, &r.Memory[0])
	defer r.pinner.Unpin()
	err := r.context.Do(func(c *Calls) { c.note("cuMemHostUnregister", check(C.cuMemHostUnregister(r.Memory.pointer()))) })
	return cmp.Or(err, r.context.Release())
}
