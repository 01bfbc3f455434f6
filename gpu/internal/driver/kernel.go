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
	k.wave = c.context.Processors * get(c, "cuOccupancyMaxActiveBlocksPerMultiprocessor", func() (int, error) {
		return k.function.MaxActiveBlocksPerMultiProcessor(threads, int64(sharedBytes))
	})
	return k
}

// A Launch is a kernel with its grid and its arguments.
type Launch struct {
	kernel Kernel
	blocks int
	args   [C.MILLRACE_MOST_ARGUMENTS]C.uint64_t
}

// On returns a launch of a kernel that has work for up to the given number of blocks.
// Each argument is a pointer, an integer or a float's bits, in the low bytes.
func (k Kernel) On(blocks int, args ...uint64) Launch {
	l := Launch{kernel: k, blocks: min(blocks, k.wave)}
	for i, arg := range args {
		l.args[i] = C.uint64_t(arg)
	}
	return l
}

// Covers reports whether l does what other does, on a grid that is no smaller.
func (l Launch) Covers(other Launch) bool {
	return l.kernel == other.kernel && l.args == other.args && l.blocks >= other.blocks
}

func (l *Launch) forC() C.millrace_kernel_call {
	return C.millrace_kernel_call{
		function: functionHandle(l.kernel.function), arguments: l.args,
		blocks: C.uint(l.blocks), threads: C.uint(l.kernel.threads), shared_bytes: C.uint(l.kernel.sharedBytes),
	}
}

// Launch queues a kernel.
func (c *Calls) Launch(s Stream, l *Launch) {
	c.try(l.kernel.call, func() error { return check(C.millrace_launch(streamHandle(s), l.forC())) })
}

// Package cu hides each handle as the only field of a struct.
func functionHandle(f cu.Function) C.CUfunction { return *(*C.CUfunction)(unsafe.Pointer(&f)) }
func streamHandle(s Stream) C.CUstream          { return *(*C.CUstream)(unsafe.Pointer(&s)) }
