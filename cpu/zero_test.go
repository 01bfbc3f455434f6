package cpu

import (
	"testing"

	"github.com/millrace-hpc/millrace/internal/zerotest"
)

// The conformance suite does the same for the methods of a device.
func TestZeroValues(t *testing.T) {
	zerotest.Sweep{
		Funcs: []any{Open[float32], Kernels},
		Good:  func(*testing.T) []any { return []any{Options{Threads: 2, Kernel: "portable"}} },
	}.Run(t)
}
