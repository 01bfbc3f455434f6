package gpu

import (
	"testing"

	"github.com/millrace-hpc/millrace/internal/zerotest"
)

// This runs with and without CUDA. The conformance suite does the same for the
// methods of a device.
func TestZeroValues(t *testing.T) {
	ids, _ := Devices()
	ids = append(ids, ID{UUID: "GPU-none"})
	zerotest.Sweep{
		Funcs: []any{Open[float32], Devices, Deal},
		Good:  func(*testing.T) []any { return []any{ids[0], Options{Ranks: 2}, [][]ID{ids}} },
	}.Run(t)
}
