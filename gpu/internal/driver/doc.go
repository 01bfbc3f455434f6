// Package driver is the part of the CUDA driver API that package gpu uses. It
// stands on gorgonia.org/cu, adds the few calls which that lacks, and loads the
// driver only when asked for devices. It is empty without the build tag cuda.
//
// Go and C share memory by three rules. Read a function of package cu against
// them before calling it.
//
//   - Go stores no pointer in C memory. The write barrier would show the garbage
//     collector what lay there before, which may be the address of a freed Go
//     object. cu.Function.Launch breaks this rule, so launch.c stands in for it.
//   - C uses Go memory only until the call returns, and only memory that holds no
//     Go pointer. Queued copies outlast their calls, so they take [Pinned] memory:
//     either C's, or the array of a [Registration], which a runtime.Pinner holds.
//   - A device address is an integer, and never a Go pointer.
package driver
