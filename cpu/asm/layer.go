package main

import (
	"fmt"

	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// weightsAhead is how far ahead, in bytes, weights are prefetched. All prefetches
// go to L2, which can have more misses outstanding than L1: on tiles that outgrow
// the caches, that doubles the speed.
const weightsAhead = 2048

// A layerKernel runs a tile through block or gather panels. Where a panel's
// sums outnumber the registers, it takes several passes over the sources.
type layerKernel struct {
	isa       isa
	precision precision
	panel     int // output neurons in a panel
	pass      int // output neurons in a pass
}

// cursor is what stays the same through a loop over panels.
type cursor struct {
	dst, src, live         reg.Register
	heads, sources, values reg.Register
	lo, hi                 reg.VecVirtual
	// span is the bytes of each slot to compute, and vectors how many of them a pass covers.
	span, vectors int
}

// sums is the accumulators of a pass, by output neuron.
type sums [][]reg.VecVirtual

func (k layerKernel) shared() bool { return k.panel == blockPanel }

func (k layerKernel) emit() {
	kind := "gather"
	if k.shared() {
		kind = "block"
	}
	build.TEXT(fmt.Sprintf("%s%sF%d", kind, k.isa.name, 8*k.precision.bytes), build.NOSPLIT,
		fmt.Sprintf("func(dst, src, live []%[1]s, heads, sources []uint32, values []%[1]s, lo, hi %[1]s, half bool)", k.precision.goType))
	build.Pragma("noescape")

	c := cursor{
		dst: base("dst"), src: base("src"), live: base("live"),
		heads: base("heads"), sources: base("sources"), values: base("values"),
		lo: k.splat("lo"), hi: k.splat("hi"),
	}
	end := build.Load(build.Param("heads").Len(), build.GP64())
	build.LEAQ(operand.Mem{Base: c.heads, Index: end, Scale: 4}, end)
	half := build.Load(build.Param("half"), build.GP8())
	build.TESTB(half, half)
	build.JNZ(operand.LabelRef(fmt.Sprint("more_", slotBytes/2)))
	build.JMP(operand.LabelRef(fmt.Sprint("more_", slotBytes)))
	for _, c.span = range []int{slotBytes, slotBytes / 2} {
		c.vectors = min(c.span/k.isa.bytes, 2)
		k.panels(c, end)
	}
}

// panels emits the loop over panels, and the return.
func (k layerKernel) panels(c cursor, end reg.Register) {
	build.Label(fmt.Sprint("panel_", c.span))
	build.Comment("Fetch the output slots while their sums are made.")
	for j := range k.panel {
		prefetchSlot(c.span, c.dst, at(c.heads, 4+4*j))
	}
	var sources, values reg.Register
	for column := 0; column < c.span; column += c.vectors * k.isa.bytes {
		for first := 0; first < k.panel; first += k.pass {
			build.Commentf("Neurons %d to %d of the panel, from byte %d of each slot.", first, first+k.pass-1, column)
			sources, values = clone(c.sources), clone(c.values)
			k.store(c, k.accumulate(c, sources, values, first, column), values, first, column)
		}
	}
	build.MOVQ(sources, c.sources)
	build.LEAQ(at(values, k.panel*k.precision.bytes), c.values)
	build.ADDQ(operand.U8(4+4*k.panel), c.heads)

	build.Label(fmt.Sprint("more_", c.span))
	build.CMPQ(c.heads, end)
	build.JB(operand.LabelRef(fmt.Sprint("panel_", c.span)))
	build.VZEROUPPER()
	build.RET()
}

// accumulate emits the loop over a panel's steps. It leaves sources at the
// next panel's, and values at this panel's biases.
func (k layerKernel) accumulate(c cursor, sources, values reg.Register, first, column int) sums {
	acc := make(sums, k.pass)
	for j := range acc {
		acc[j] = make([]reg.VecVirtual, c.vectors)
		for v := range acc[j] {
			acc[j][v] = k.isa.register()
			build.VXORPS(acc[j][v], acc[j][v], acc[j][v])
		}
	}
	steps := load32(at(c.heads, 0))
	loop := fmt.Sprintf("step_%d_%d_%d", c.span, first, column)
	build.Label(loop)

	if first == 0 && column == 0 {
		build.PREFETCHT1(at(values, weightsAhead))
		if k.shared() {
			prefetchSlot(c.span, c.src, at(sources, 4*lookAhead))
		}
	}
	x := make([]operand.Op, c.vectors)
	if k.shared() {
		offset := load32(at(sources, 0))
		for v := range x {
			x[v] = k.isa.register()
			build.VMOVAPS(slot(c.src, offset, column+v*k.isa.bytes), x[v])
		}
	}
	for j := range acc {
		if !k.shared() {
			offset := load32(at(sources, 4*(first+j)))
			for v := range x {
				x[v] = slot(c.src, offset, column+v*k.isa.bytes)
			}
		}
		weight := k.isa.register()
		k.precision.broadcast(at(values, (first+j)*k.precision.bytes), weight)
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

// store emits bias, clamp and liveness, and writes the activations.
func (k layerKernel) store(c cursor, acc sums, biases reg.Register, first, column int) {
	live := make([]reg.VecVirtual, c.vectors)
	for v := range live {
		live[v] = k.isa.register()
		build.VMOVUPS(at(c.live, column+v*k.isa.bytes), live[v])
	}
	for j := range acc {
		bias, offset := k.isa.register(), load32(at(c.heads, 4+4*(first+j)))
		k.precision.broadcast(at(biases, (first+j)*k.precision.bytes), bias)
		for v, y := range acc[j] {
			k.precision.add(bias, y, y)
			// Given a NaN, these return the operand that Go writes first.
			k.precision.max(y, c.lo, y)
			k.precision.min(y, c.hi, y)
			build.VORPS(y, live[v], live[v])
			build.VMOVAPS(y, slot(c.dst, offset, column+v*k.isa.bytes))
		}
	}
	for v := range live {
		build.VMOVUPS(live[v], at(c.live, column+v*k.isa.bytes))
	}
}

func prefetchSlot(span int, tile reg.Register, offsetAt operand.Mem) {
	offset := load32(offsetAt)
	for line := 0; line < span; line += lineBytes {
		build.PREFETCHT1(slot(tile, offset, line))
	}
}

// splat broadcasts a scalar parameter.
func (k layerKernel) splat(param string) reg.VecVirtual {
	scalar, vector := build.Load(build.Param(param), build.XMM()), k.isa.register()
	k.precision.broadcast(scalar, vector)
	return vector
}
