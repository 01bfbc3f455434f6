// Command asm generates the assembly kernels of package cpu. The portable
// twins in that package say what each one computes.
package main

import (
	"github.com/mmcloughlin/avo/build"
)

// These mirror the constants of the same names in package cpu.
const (
	slotBytes   = 128
	blockPanel  = 8
	gatherPanel = 4
	lookAhead   = 128
)

const lineBytes = 64

func main() {
	for _, p := range []precision{single, double} {
		// Sixteen sums and eight sums: enough to hide the latency of a
		// multiply-add, and no more than the registers hold.
		layerKernel{avx512, p, blockPanel, 8}.emit()
		layerKernel{avx2, p, blockPanel, 4}.emit()
		layerKernel{avx512, p, gatherPanel, 4}.emit()
		layerKernel{avx2, p, gatherPanel, 4}.emit()
		emitTranspose(p)
	}
	emitMove()
	build.Generate()
}
