//go:build !amd64

package cpu

import "github.com/millrace-hpc/millrace/sparse"

func vectorKernels[T sparse.Float]() []kernelSet[T] { return nil }
