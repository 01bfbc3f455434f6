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
	moveSlots   = 8
)

const lineBytes = 64

func main() {
	for _, p := range []precision{single, double} {
		for _, isa := range []isa{avx512, avx2} {
			layerKernel{isa, p, blockPanel}.emit()
			layerKernel{isa, p, gatherPanel}.emit()
		}
		emitTranspose(p)
	}
	emitMove()
	emitShuffle()
	build.Generate()
}
