// Package gpu computes a stage of a pipeline on a CUDA device.
//
// It gives the same bits as package cpu's assembly kernels. It needs the build
// tag cuda, which make adds where it finds the CUDA headers. Without the tag,
// or without a driver, a program still starts, and [Devices] says why there
// are no devices. The driver is loaded on the first call to [Devices].
//
// Each rank lists its [Devices], the ranks exchange their lists,
// [Deal] picks a device for each, and each calls [Open].
package gpu
