//go:build cuda

package driver

// #include "launch.h"
import "C"

import (
	"unsafe"

	"gorgonia.org/cu"
)

// A Module is a set of kernels, compiled for the device.
type Module = cu.Module

// LoadModule has the driver compile PTX.
func (c *Calls) LoadModule(ptx string) Module {
	return get(c, "cuModuleLoadData", func() (Module, error) { return cu.LoadData(ptx) })
}

// UnloadModule frees *m, unless it is zero, and zeroes it.
func (c *Calls) UnloadModule(m *Module) {
	if *m != (Module{}) {
		c.note("cuModuleUnload", m.Unload())
		*m = Module{}
	}
}

// A Kernel is a function with the shape of its blocks. It must stride its grid
// over the work, since it gets no more blocks than the device runs at once.
type Kernel struct {
	function    cu.Function
	call        string // for errors
	threads     int
	sharedBytes int
	wave        int // blocks that the device runs at once
}

// Kernel finds a kernel whose blocks have the given threads and dynamic shared memory.
func (c *Calls) Kernel(m Module, name string, threads, sharedBytes int) Kernel {
	k := Kernel{threads: threads, call: "cuLaunchKernel of " + name, sharedBytes: sharedBytes}
	k.function = get(c, "cuModuleGetFunction of "+name, func() (cu.Function, error) { return m.Function(name) })
	if sharedBytes > 0 {
		// The limit belongs to the function, so it must suit all of its shapes.
		c.try("cuFuncSetAttribute", func() error {
			return check(C.cuFuncSetAttribute(functionHandle(k.function), C.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, C.int(c.context.SharedBytes)))
		})
	}
	k.wave = c.context.processors * get(c, "cuOccupancyMaxActiveBlocksPerMultiprocessor", func() (int, error) {
		return k.function.MaxActiveBlocksPerMultiProcessor(threads, int64(sharedBytes))
	})
	return k
}

// Launch queues a kernel that has work for up to the given number of blocks.
// Each argument is a pointer, an integer or a float's bits, in the low bytes.
func (c *Calls) Launch(s Stream, k Kernel, blocks int, args ...uint64) {
	c.try(k.call, func() error {
		return check(C.millrace_launch(functionHandle(k.function), C.uint(min(blocks, k.wave)), C.uint(k.threads), C.uint(k.sharedBytes),
			streamHandle(s), (*C.uint64_t)(unsafe.SliceData(args)), C.size_t(len(args))))
	})
}

// Package cu hides each handle as the only field of a struct.
func functionHandle(f cu.Function) C.CUfunction { return *(*C.CUfunction)(unsafe.Pointer(&f)) }
func streamHandle(s Stream) C.CUstream          { return *(*C.CUstream)(unsafe.Pointer(&s)) }
