//go:build release

package release

import (
	"github.com/millrace-hpc/millrace/collectives"
	"github.com/millrace-hpc/millrace/mpi"
	"github.com/millrace-hpc/millrace/sparse"
)

// apidiff doesn't compare the types that a constraint admits. These functions
// stop compiling if one of the released types is no longer admitted, or if a
// program's own code can do less with a constraint of ours.

type releasedNumber interface {
	~int | ~int8 | ~int16 | ~int32 | ~int64 | ~uint | ~uint8 | ~uint16 | ~uint32 | ~uint64 | ~uintptr |
		~float32 | ~float64 | ~complex64 | ~complex128
}

type releasedLoc interface {
	mpi.Loc[int] | mpi.Loc[int32] | mpi.Loc[int64] | mpi.Loc[float32] | mpi.Loc[float64]
}

func _[T releasedNumber]()                       { _ = collectives.Send[T] }
func _[T releasedNumber | ~bool | releasedLoc]() { _ = mpi.Allreduce[T] }
func _[T mpi.Reducible](a, b T) bool             { _ = mpi.Allreduce[T]; return a == b }
func _[T collectives.Number](a, b T) T           { _ = collectives.AllReduce[T]; return a + b }
func _[T float32 | float64]()                    { _ = sparse.BatchOf[T] }
