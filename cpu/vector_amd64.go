package cpu

import (
	"golang.org/x/sys/cpu"

	"github.com/millrace-hpc/millrace/sparse"
)

func vectorKernels[T sparse.Float]() []kernelSet[T] {
	sets, single := any([]kernelSet[float32]{
		{
			"avx512", "", 64, 2, blockAVX512F32, gatherAVX512F32, stripAVX512F32,
			rowMasksAVX512F32, rowListsAVX2F32, stepAVX512F32, moveAVX512, transposeAVX2F32, screenAVX2F32, nil,
		},
		{
			"avx2", "", 32, 4, blockAVX2F32, gatherAVX2F32, stripAVX2F32,
			rowMasksAVX2F32, rowListsAVX2F32, stepAVX2F32, moveAVX2, transposeAVX2F32, screenAVX2F32, nil,
		},
	}).([]kernelSet[T])
	if !single {
		sets = any([]kernelSet[float64]{
			{
				"avx512", "", 64, 2, blockAVX512F64, gatherAVX512F64, stripAVX512F64,
				rowMasksAVX512F64, rowListsAVX2F64, stepAVX512F64, moveAVX512, transposeAVX2F64, screenAVX2F64, nil,
			},
			{
				"avx2", "", 32, 4, blockAVX2F64, gatherAVX2F64, stripAVX2F64,
				rowMasksAVX2F64, rowListsAVX2F64, stepAVX2F64, moveAVX2, transposeAVX2F64, screenAVX2F64, nil,
			},
		}).([]kernelSet[T])
	}
	sets[0].narrow = &sets[1]
	switch x := cpu.X86; {
	case !x.HasAVX2 || !x.HasFMA:
		return nil
	case !x.HasAVX512F || !x.HasAVX512DQ || !x.HasAVX512VL:
		return sets[1:]
	}
	return sets
}
