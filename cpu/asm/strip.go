package main

import (
	"fmt"

	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// How far ahead, in bytes, a strip's two streams are prefetched. Its sums need no
// prefetching: they are in L2, and are loaded while the panel before is still at work.
const stepsAhead, headsAhead = 4096, 256

// A stripKernel is a gather from one strip of sources. Those are in L1, so what bounds it
// is the number of loads. It therefore loads a step's offsets as one word and its weights
// as one vector, and takes them apart in registers.
type stripKernel struct{ layerKernel }

// stepBytes is the size of type edgeStep in package cpu: the weights, and then 16-bit offsets.
func (k stripKernel) stepBytes() int { return k.panel * (k.precision.bytes + 2) }

func (k stripKernel) emit() {
	build.TEXT(fmt.Sprintf("strip%sF%d", k.isa.name, 8*k.precision.bytes), build.NOSPLIT,
		fmt.Sprintf("func(dst, src, next, live []%[1]s, heads []uint32, steps []byte, lo, hi %[1]s, span int, first, last bool)", k.precision.goType))
	build.Pragma("noescape")
	c := cursor{dst: base("dst"), src: base("src"), live: base("live"), heads: base("heads"), values: base("steps")}
	next := base("next")
	k.eachSpan(c, func(c cursor) {
		build.PREFETCHT0(at(c.heads, headsAhead))
		build.Comment("Each panel fetches one slot of the next strip.")
		for line := 0; line < c.span; line += lineBytes {
			build.PREFETCHT1(at(next, line))
		}
		build.ADDQ(operand.U32(slotBytes), next)
		k.emitPanel(c)
	})
}

func (k stripKernel) emitPanel(c cursor) {
	var steps reg.Register
	for _, p := range k.passes(c.span) {
		build.Commentf("Neurons %d to %d of the panel.", p.first, p.first+p.neurons-1)
		label := func(name string) string { return fmt.Sprintf("%s_%d_%d", name, c.span, p.first) }
		acc := k.zeros(p)
		jumpIf("first", label("begin"))
		k.eachSum(c, p, acc, func(sum reg.VecVirtual, home operand.Mem) { build.VMOVAPS(home, sum) })

		build.Label(label("begin"))
		steps = clone(c.values)
		left := load32(at(c.heads, 0))
		build.Label(label("step"))
		k.step(c, p, acc, steps)
		build.DECQ(left)
		build.JNZ(operand.LabelRef(label("step")))

		jumpIf("last", label("finish"))
		k.eachSum(c, p, acc, func(sum reg.VecVirtual, home operand.Mem) { build.VMOVAPS(sum, home) })
		build.JMP(operand.LabelRef(label("done")))
		build.Label(label("finish"))
		k.store(c, p, acc, steps)
		build.ADDQ(operand.U8(k.stepBytes()), steps)
		build.Label(label("done"))
	}
	build.MOVQ(steps, c.values)
}

// step emits one edge of each neuron of a pass, and moves on to the next step.
func (k stripKernel) step(c cursor, p pass, acc sums, steps reg.Register) {
	if p.first == 0 {
		build.PREFETCHT1(at(steps, stepsAhead))
	}
	offsets := build.GP64()
	if from := at(steps, k.panel*k.precision.bytes+2*p.first); p.neurons == k.panel {
		build.MOVQ(from, offsets)
	} else {
		build.MOVL(from, offsets.As32())
	}
	var weights reg.VecVirtual
	for j := range acc {
		const group = 16 // bytes: shuffles work within each group of a vector
		where := (p.first + j) * k.precision.bytes
		if j == 0 || where%group == 0 {
			weights = k.isa.register()
			k.isa.broadcast128(at(steps, where-where%group), weights)
		}
		weight, offset := k.isa.register(), offsets
		build.VPSHUFD(spread(where%group, k.precision.bytes), weights, weight)
		if j < len(acc)-1 {
			offset = build.GP64()
			build.MOVWLZX(offsets.As16(), offset.As32())
			build.SHRQ(operand.U8(16), offsets)
		}
		for v, sum := range acc[j] {
			k.precision.fma(slot(c.src, offset, v*k.isa.bytes), weight, sum)
		}
	}
	build.ADDQ(operand.U8(k.stepBytes()), steps)
}

// spread returns the operand with which VPSHUFD fills a group with the number of some size at a byte.
func spread(at, size int) (order operand.U8) {
	for word := range 4 {
		order |= operand.U8((at+4*word%size)/4) << (2 * word)
	}
	return order
}

// eachSum calls emit with each accumulator of a pass, and its place in the output tile.
func (k stripKernel) eachSum(c cursor, p pass, acc sums, emit func(sum reg.VecVirtual, home operand.Mem)) {
	for j, offset := range outputs(c, p) {
		for v, sum := range acc[j] {
			emit(sum, slot(c.dst, offset, v*k.isa.bytes))
		}
	}
}

// jumpIf jumps if a boolean parameter is true.
func jumpIf(param, label string) {
	build.CMPB(address(param), operand.U8(0))
	build.JNE(operand.LabelRef(label))
}
