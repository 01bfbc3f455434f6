package cpu

import (
	"golang.org/x/sys/cpu"

	"github.com/millrace-hpc/millrace/sparse"
)

func vectorKernels[T sparse.Float]() []kernelSet[T] {
	var sets []kernelSet[T]
	if cpu.X86.HasAVX512F && cpu.X86.HasAVX512DQ && cpu.X86.HasAVX512VL {
		sets = append(sets, kernelSet[T]{
			"avx512", either[T](blockAVX512F32, blockAVX512F64), either[T](gatherAVX512F32, gatherAVX512F64), moveAVX512,
		})
	}
	if cpu.X86.HasAVX2 && cpu.X86.HasFMA {
		sets = append(sets, kernelSet[T]{
			"avx2", either[T](blockAVX2F32, blockAVX2F64), either[T](gatherAVX2F32, gatherAVX2F64), movePortable,
		})
	}
	return sets
}

// either returns the kernel whose precision is T.
func either[T sparse.Float](single layerKernel[float32], double layerKernel[float64]) layerKernel[T] {
	if k, ok := any(single).(layerKernel[T]); ok {
		return k
	}
	return any(double).(layerKernel[T])
}
