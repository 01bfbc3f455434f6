//go:build cuda

package driver

// #include <cuda.h>
import "C"

import (
	"unsafe"

	"gorgonia.org/cu"
)

// A Handle names memory or an event to another process.
type Handle [C.CU_IPC_HANDLE_SIZE]byte

// ExportMemory returns the handle of an allocation, which must be whole pages: the driver
// would share all of a page that it cut a smaller one from. Other processes must have
// closed it before it is freed.
func (c *Calls) ExportMemory(p Pointer) (h Handle) {
	c.try("cuIpcGetMemHandle", func() error {
		return check(C.cuIpcGetMemHandle((*C.CUipcMemHandle)(unsafe.Pointer(&h)), C.CUdeviceptr(p)))
	})
	return h
}

// ImportMemory maps another process's memory, which may be on another device.
func (c *Calls) ImportMemory(h Handle) Pointer {
	return get(c, "cuIpcOpenMemHandle", func() (Pointer, error) {
		var p C.CUdeviceptr
		err := check(C.cuIpcOpenMemHandle(&p, *(*C.CUipcMemHandle)(unsafe.Pointer(&h)), C.CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS))
		return Pointer(p), err
	})
}

// CloseImported unmaps *p, unless it is zero, and zeroes it.
func (c *Calls) CloseImported(p *Pointer) {
	if *p != 0 {
		c.note("cuIpcCloseMemHandle", check(C.cuIpcCloseMemHandle(C.CUdeviceptr(*p))))
		*p = 0
	}
}

// NewExportedEvent returns an event and its handle. Other processes must not use it
// once it is destroyed.
func (c *Calls) NewExportedEvent() (e Event, h Handle) {
	e = get(c, "cuEventCreate", func() (Event, error) { return cu.MakeEvent(C.CU_EVENT_INTERPROCESS | C.CU_EVENT_DISABLE_TIMING) })
	c.try("cuIpcGetEventHandle", func() error {
		return check(C.cuIpcGetEventHandle((*C.CUipcEventHandle)(unsafe.Pointer(&h)), *eventHandle(&e)))
	})
	return e, h
}

// ImportEvent opens another process's event. [Calls.DestroyEvent] closes it.
func (c *Calls) ImportEvent(h Handle) Event {
	return get(c, "cuIpcOpenEventHandle", func() (e Event, err error) {
		err = check(C.cuIpcOpenEventHandle(eventHandle(&e), *(*C.CUipcEventHandle)(unsafe.Pointer(&h))))
		return e, err
	})
}

// Passed reports whether an event has passed, without waiting. It may be another context's.
func (c *Calls) Passed(e Event) bool {
	return get(c, "cuEventQuery", func() (bool, error) {
		result := C.cuEventQuery(*eventHandle(&e))
		if result == C.CUDA_ERROR_NOT_READY {
			return false, nil
		}
		return true, check(result)
	})
}

// ReachPeer lets copies from another context of this process go straight from device to
// device. It fails if the devices have no path between them.
func (c *Calls) ReachPeer(peer *Context) {
	if peer.primary == c.context.primary {
		return
	}
	c.try("cuCtxEnablePeerAccess", func() error {
		result := C.cuCtxEnablePeerAccess(*(*C.CUcontext)(unsafe.Pointer(&peer.primary)), 0)
		if result == C.CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED {
			return nil
		}
		return check(result)
	})
}

// Copy queues a copy into this context's memory from memory of owner's. Imported memory
// counts as this context's, for which owner may be nil.
func (c *Calls) Copy(s Stream, to, from Pointer, owner *Context, bytes int) {
	if owner == nil || owner.primary == c.context.primary {
		c.try("cuMemcpyDtoDAsync", func() error { return cu.MemcpyDtoDAsync(to, from, int64(bytes), s) })
		return
	}
	c.try("cuMemcpyPeerAsync", func() error {
		return cu.MemcpyPeerAsync(to, c.context.primary, from, owner.primary, int64(bytes), s)
	})
}

func eventHandle(e *Event) *C.CUevent { return (*C.CUevent)(unsafe.Pointer(e)) }
