//go:build !race

package scan

import (
	"golang.org/x/sys/cpu"

	"github.com/millrace-hpc/millrace/internal/raw"
)

const vectorBytes = 32

func ascending(list []int32) bool {
	if !cpu.X86.HasAVX2 || len(list) <= vectorBytes/4 {
		return ascendingPortable(list)
	}
	return ascendingAVX2(list)
}

func finite[T Float](list []T) bool {
	switch bytes := raw.Bytes(list); {
	case !cpu.X86.HasAVX2 || len(bytes) < vectorBytes:
		return finitePortable(list)
	case raw.Size[T]() == 4:
		return finiteFloat32(bytes)
	default:
		return finiteFloat64(bytes)
	}
}

// Each of these takes the last vector of a list first, and then whole vectors from its
// start until they reach that one.

//go:noescape
func ascendingAVX2(list []int32) bool

//go:noescape
func finiteFloat32(list []byte) bool

//go:noescape
func finiteFloat64(list []byte) bool
