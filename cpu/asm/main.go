// Command asm generates the assembly kernels of package cpu. The portable
// twins in that package say what each one computes. From formula.go it also
// writes the Go of package arith, and the formulas of the CUDA kernels.
package main

import (
	"errors"
	"flag"
	"log"
	"os"

	"github.com/mmcloughlin/avo/build"
)

// These mirror the constants of the same names in package cpu.
const (
	slotBytes   = 128
	blockPanel  = 8
	gatherPanel = 4
	lookAhead   = 64
	maskBits    = 256
	moveSlots   = 8
)

const (
	lineBytes = 64
	partials  = 4 // as in package arith
)

var (
	goPath   = flag.String("go", "", "write the formulas as Go to this `file`")
	cudaPath = flag.String("cuda", "", "write the formulas as CUDA to this `file`")
)

func main() {
	for _, p := range []precision{single, double} {
		for _, isa := range []isa{avx512, avx2} {
			layerKernel{isa, p, blockPanel}.emit()
			layerKernel{isa, p, gatherPanel}.emit()
			stripKernel{layerKernel{isa, p, gatherPanel}}.emit()
			emitRowMasks(isa, p)
		}
		emitExpansions(p)
		emitRowLists(p)
		emitTranspose(p)
		emitScreen(p)
		emitSteps(p)
	}
	emitMove()
	emitShuffle()
	build.Generate()

	source, err := goSource()
	if err == nil {
		err = errors.Join(os.WriteFile(*goPath, source, 0o644), os.WriteFile(*cudaPath, cudaSource(), 0o644))
	}
	if err != nil {
		log.Fatal(err)
	}
}
