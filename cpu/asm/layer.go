package main

import (
	"fmt"
	"iter"

	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// These are how far ahead, in bytes, each kernel prefetches its weights.
const blockWeightsAhead, gatherWeightsAhead = 4096, 2048

// A tile of at most nearBytes stays in L2. The block kernel then prefetches none of its
// slots, since that would take loads from the multiply-adds and gain nothing.
const nearBytes = 256 << 10

// A layerKernel runs a tile through block or gather panels.
type layerKernel struct {
	isa       isa
	precision precision
	panel     int // output neurons in a panel
}

// A pass is the part of a panel's sums that the registers hold at once.
type pass struct {
	first, neurons  int
	column, vectors int // column is in bytes
}

// cursor is what stays the same through a loop over panels.
type cursor struct {
	dst, src, live         reg.Register
	heads, sources, values reg.Register
	span                   int  // the bytes of each slot to compute
	near                   bool // the tiles have at most nearBytes
}

// label names a place in the loop over panels.
func (c cursor) label(place string) string {
	if c.near {
		place = "near_" + place
	}
	return fmt.Sprint(place, "_", c.span)
}

// sums is the accumulators of a pass, by output neuron.
type sums [][]reg.VecVirtual

func (k layerKernel) shared() bool { return k.panel == blockPanel }

// passes covers a span of each of a panel's slots. Eight sums just hide the
// latency of a multiply-add, and twelve also leave slack for the loop.
func (k layerKernel) passes(span int) []pass {
	vectors := span / k.isa.bytes
	switch {
	case k.panel*vectors <= k.isa.sums:
		return []pass{{0, k.panel, 0, vectors}}
	case k.shared() && vectors == 4:
		return []pass{{0, 6, 0, 2}, {0, 6, span / 2, 2}, {6, 2, 0, 4}}
	}
	half := k.panel / 2
	return []pass{{0, half, 0, vectors}, {half, half, 0, vectors}}
}

func (k layerKernel) emit() {
	kind := "gather"
	if k.shared() {
		kind = "block"
	}
	build.TEXT(fmt.Sprintf("%s%sF%d", kind, k.isa.name, 8*k.precision.bytes), build.NOSPLIT,
		fmt.Sprintf("func(dst, src, live []%[1]s, heads, sources []uint32, values []%[1]s, lo, hi %[1]s, span int)", k.precision.goType))
	build.Pragma("noescape")

	c := cursor{
		dst: base("dst"), src: base("src"), live: base("live"),
		heads: base("heads"), sources: base("sources"), values: base("values"),
	}
	if k.shared() {
		build.CMPQ(build.Load(build.Param("src").Len(), build.GP64()), operand.U32(nearBytes/k.precision.bytes))
		build.JA(operand.LabelRef("far"))
		near := c
		near.near = true
		k.eachSpan(near, k.emitPanel)
		build.Label("far")
	}
	k.eachSpan(c, k.emitPanel)
}

// eachSpan emits a loop over panels for each number of vectors that a tile's rows may
// take, and the jump to the right one.
func (k layerKernel) eachSpan(c cursor, panel func(cursor)) {
	end := build.Load(build.Param("heads").Len(), build.GP64())
	build.LEAQ(operand.Mem{Base: c.heads, Index: end, Scale: 4}, end)
	lanes := build.Load(build.Param("span"), build.GP64())
	for c.span = k.isa.bytes; c.span < slotBytes; c.span += k.isa.bytes {
		build.CMPQ(lanes, operand.U8(c.span/k.precision.bytes))
		build.JLE(operand.LabelRef(c.label("more")))
	}
	build.JMP(operand.LabelRef(c.label("more")))
	for ; c.span > 0; c.span -= k.isa.bytes {
		build.Label(c.label("panel"))
		panel(c)
		build.ADDQ(operand.U8(k.headBytes()), c.heads)

		build.Label(c.label("more"))
		build.CMPQ(c.heads, end)
		build.JB(operand.LabelRef(c.label("panel")))
		build.VZEROUPPER()
		build.RET()
	}
}

func (k layerKernel) headBytes() int { return 4 + 4*k.panel }

// emitPanel emits all passes of a panel, and moves on to the next one's sources and values.
func (k layerKernel) emitPanel(c cursor) {
	if !c.near {
		build.Comment("Fetch the output slots while their sums are made.")
		for j := range k.panel {
			prefetchSlot(build.PREFETCHT1, c.span, c.dst, at(c.heads, 4+4*j))
		}
	}
	var sources, values reg.Register
	for _, p := range k.passes(c.span) {
		build.Commentf("Neurons %d to %d of the panel, from byte %d of each slot.", p.first, p.first+p.neurons-1, p.column)
		sources, values = clone(c.sources), clone(c.values)
		k.store(c, p, k.accumulate(c, p, sources, values), values)
	}
	build.MOVQ(sources, c.sources)
	build.LEAQ(at(values, k.panel*k.precision.bytes), c.values)
}

// zeros emits the start of a pass's sums.
func (k layerKernel) zeros(p pass) sums {
	acc := make(sums, p.neurons)
	for j := range acc {
		acc[j] = make([]reg.VecVirtual, p.vectors)
		for v := range acc[j] {
			acc[j][v] = k.isa.register()
			build.VXORPS(acc[j][v], acc[j][v], acc[j][v])
		}
	}
	return acc
}

// accumulate emits the loop over a panel's steps. It leaves sources at the
// next panel's, and values at this panel's biases.
func (k layerKernel) accumulate(c cursor, p pass, sources, values reg.Register) sums {
	acc := k.zeros(p)
	steps := load32(at(c.heads, 0))
	loop := fmt.Sprintf("%s_%d_%d", c.label("step"), p.first, p.column)
	build.Label(loop)

	if p.first == 0 && p.column == 0 {
		k.prefetchAhead(c, sources, values)
	}
	x := make([]operand.Op, p.vectors)
	if k.shared() {
		offset := load32(at(sources, 0))
		for v := range x {
			x[v] = k.isa.register()
			build.VMOVAPS(slot(c.src, offset, p.column+v*k.isa.bytes), x[v])
		}
	}
	for j := range acc {
		if !k.shared() {
			offset := load32(at(sources, 4*(p.first+j)))
			for v := range x {
				x[v] = slot(c.src, offset, p.column+v*k.isa.bytes)
			}
		}
		weight := k.isa.register()
		k.precision.broadcast(at(values, (p.first+j)*k.precision.bytes), weight)
		for v := range x {
			k.precision.fma(x[v], weight, acc[j][v])
		}
	}

	if k.shared() {
		build.ADDQ(operand.U8(4), sources)
	} else {
		build.ADDQ(operand.U8(4*k.panel), sources)
	}
	build.ADDQ(operand.U8(k.panel*k.precision.bytes), values)
	build.DECQ(steps)
	build.JNZ(operand.LabelRef(loop))
	return acc
}

// prefetchAhead emits one step's prefetches. Those of a block go to L1: blocks
// are ordered to share their sources, so few of these miss L2.
func (k layerKernel) prefetchAhead(c cursor, sources, values reg.Register) {
	if !k.shared() {
		build.PREFETCHT1(at(values, gatherWeightsAhead))
		return
	}
	build.PREFETCHT0(at(values, blockWeightsAhead))
	if !c.near {
		prefetchSlot(build.PREFETCHT0, c.span, c.src, at(sources, 4*lookAhead))
	}
}

// store emits bias, clamp and liveness, and writes the activations.
func (k layerKernel) store(c cursor, p pass, acc sums, biases reg.Register) {
	lo, hi := k.splat("lo"), k.splat("hi")
	for j, offset := range outputs(c, p) {
		bias := k.isa.register()
		k.precision.broadcast(at(biases, (p.first+j)*k.precision.bytes), bias)
		for v, y := range acc[j] {
			k.precision.add(bias, y, y)
			// Given a NaN, these return the operand that Go writes first.
			k.precision.max(y, lo, y)
			k.precision.min(y, hi, y)
			build.VMOVAPS(y, slot(c.dst, offset, p.column+v*k.isa.bytes))
			if j > 0 {
				build.VORPS(y, acc[0][v], acc[0][v])
			}
		}
	}
	for v, y := range acc[0] {
		live := at(c.live, p.column+v*k.isa.bytes)
		build.VORPS(live, y, y)
		build.VMOVUPS(y, live)
	}
}

// outputs yields the offset of each output slot of a pass. It loads several at a time, since on
// some machines a load waits until the addresses of all the stores before it are known.
func outputs(c cursor, p pass) iter.Seq2[int, reg.Register] {
	const atOnce = 4
	return func(yield func(int, reg.Register) bool) {
		offsets := make([]reg.Register, p.neurons)
		for j := range offsets {
			for i := j; j%atOnce == 0 && i < min(j+atOnce, p.neurons); i++ {
				offsets[i] = load32(at(c.heads, 4+4*(p.first+i)))
			}
			if !yield(j, offsets[j]) {
				return
			}
		}
	}
}

func prefetchSlot(prefetch func(operand.Op), span int, tile reg.Register, offsetAt operand.Mem) {
	offset := load32(offsetAt)
	for line := 0; line < span; line += lineBytes {
		prefetch(slot(tile, offset, line))
	}
}

// splat broadcasts a scalar parameter.
func (k layerKernel) splat(param string) reg.VecVirtual {
	vector := k.isa.register()
	k.precision.broadcast(address(param), vector)
	return vector
}
