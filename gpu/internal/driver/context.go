//go:build cuda

package driver

// #include <cuda.h>
import "C"

import (
	"cmp"
	"errors"
	"fmt"
	"runtime"

	"gorgonia.org/cu"

	"github.com/millrace-hpc/millrace/internal/panics"
)

// A Context is a hold on a device's primary context, which the whole process
// shares. Any number of goroutines may use it at once.
type Context struct {
	Device
	// SharedBytes is the most shared memory that a block may have.
	SharedBytes int
	// Processors counts the streaming multiprocessors.
	Processors int

	primary cu.CUContext
}

// maxSharedOptIn is CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN.
const maxSharedOptIn cu.DeviceAttribute = 97

// Retain takes a hold on the device's primary context.
func (d Device) Retain() (*Context, error) {
	var c Calls
	x := &Context{
		Device:      d,
		Processors:  c.attribute(d, cu.MultiprocessorCount),
		SharedBytes: c.attribute(d, maxSharedOptIn),
		primary:     get(&c, "cuDevicePrimaryCtxRetain", d.handle.RetainPrimaryCtx),
	}
	if c.err != nil {
		return nil, d.blame(c.err)
	}
	return x, nil
}

// Refused reports whether an error of [Device.Retain] means that other processes have the
// device. Older drivers call a device in exclusive mode invalid once it is taken.
func Refused(err error) bool {
	s, _ := errors.AsType[status](err)
	return s == C.CUDA_ERROR_DEVICE_UNAVAILABLE || s == C.CUDA_ERROR_INVALID_DEVICE || s == C.CUDA_ERROR_OUT_OF_MEMORY
}

// Release gives up the hold.
func (x *Context) Release() error {
	var c Calls
	c.try("cuDevicePrimaryCtxRelease", x.handle.ReleasePrimaryCtx)
	return x.blame(c.err)
}

// Do runs f with the context current, and returns the first error of its calls,
// or its panic. The driver ties a context to a thread, so f must not hand c to
// another goroutine.
func (x *Context) Do(f func(c *Calls)) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	c := &Calls{context: x}
	c.try("cuCtxPushCurrent", func() error { return cu.PushCurrentCtx(x.primary) })
	if c.err == nil {
		c.Fail(panics.Catch(func() error { f(c); return nil }))
		_, err := cu.PopCurrentCtx()
		c.note("cuCtxPopCurrent", err)
	}
	return x.blame(c.err)
}

func (d Device) blame(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%v: %w", d, err)
}

// Calls makes a series of driver calls. After the first failure, calls do
// nothing and return zero values, but for those that wait for or free something.
// A series can therefore be written straight through, and checked at its end.
type Calls struct {
	context *Context
	err     error
}

// OK reports whether every call so far has succeeded.
func (c *Calls) OK() bool { return c.err == nil }

// Fail counts err, unless it is nil, as the failure of a call.
func (c *Calls) Fail(err error) { c.err = cmp.Or(c.err, err) }

func (c *Calls) note(call string, err error) {
	if err != nil && c.err == nil {
		c.err = fmt.Errorf("%s: %w", call, explain(err))
	}
}

func (c *Calls) try(call string, f func() error) {
	if c.err == nil {
		c.note(call, f())
	}
}

func get[V any](c *Calls, call string, f func() (V, error)) V {
	var zero V
	if c.err != nil {
		return zero
	}
	v, err := f()
	if c.note(call, err); err != nil {
		return zero
	}
	return v
}

func (c *Calls) attribute(d Device, a cu.DeviceAttribute) int {
	return get(c, "cuDeviceGetAttribute", func() (int, error) { return d.handle.Attribute(a) })
}
