package main

import (
	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// emitMove emits the AVX-512 kernel that moves rows between tiles. It permutes 32-bit
// words, and so serves both precisions.
func emitMove() {
	build.TEXT("moveAVX512", build.NOSPLIT, "func(dst, src []uint32, from *[32]uint32, to uint32)")
	build.Pragma("noescape")

	dst, src := base("dst"), base("src")
	words := build.Load(build.Param("dst").Len(), build.GP64())
	from := build.Load(build.Param("from"), build.GP64())
	to := build.Load(build.Param("to"), build.GP32())

	var index [2]reg.VecVirtual
	var mask [2]reg.OpmaskVirtual
	for half := range index {
		index[half], mask[half] = build.ZMM(), build.K()
		build.VMOVUPS(at(from, half*lineBytes), index[half])
		build.KMOVW(to, mask[half])
		build.SHRL(operand.U8(16), to)
	}

	build.Label("slot")
	low, high := build.ZMM(), build.ZMM()
	build.VMOVAPS(at(src, 0), low)
	build.VMOVAPS(at(src, lineBytes), high)
	for half := range index {
		moved := build.ZMM()
		build.VMOVAPS(index[half], moved)
		build.VPERMI2PS(high, low, moved)
		build.VMOVAPS(moved, mask[half], at(dst, half*lineBytes))
	}
	build.ADDQ(operand.U32(slotBytes), src)
	build.ADDQ(operand.U32(slotBytes), dst)
	build.SUBQ(operand.U8(slotBytes/4), words)
	build.JG(operand.LabelRef("slot"))
	build.VZEROUPPER()
	build.RET()
}

// emitShuffle emits the AVX2 kernel that applies a list of shuffles to every
// slot. Type shuffle in package cpu gives their layout.
func emitShuffle() {
	const dstAt, srcAt, shuffleBytes = 32, 36, 40
	const runBytes = moveSlots * slotBytes
	build.TEXT("shuffleAVX2", build.NOSPLIT, "func(dst, src, shuffles []uint32)")
	build.Pragma("noescape")

	dst, src, first := base("dst"), base("src"), base("shuffles")
	words := build.Load(build.Param("dst").Len(), build.GP64())
	end := build.Load(build.Param("shuffles").Len(), build.GP64())
	build.LEAQ(operand.Mem{Base: first, Index: end, Scale: 4}, end)

	build.Label("run")
	next := clone(first)
	build.Label("shuffle")
	index, to, from := build.YMM(), load32(at(next, dstAt)), load32(at(next, srcAt))
	build.VMOVUPS(at(next, 0), index)
	for offset := 0; offset < runBytes; offset += slotBytes {
		moved, kept := build.YMM(), build.YMM()
		build.VPERMPS(slot(src, from, offset), index, moved)
		build.VMOVAPS(slot(dst, to, offset), kept)
		build.VBLENDVPS(index, moved, kept, kept)
		build.VMOVAPS(kept, slot(dst, to, offset))
	}
	build.ADDQ(operand.U8(shuffleBytes), next)
	build.CMPQ(next, end)
	build.JB(operand.LabelRef("shuffle"))

	build.ADDQ(operand.U32(runBytes), src)
	build.ADDQ(operand.U32(runBytes), dst)
	build.SUBQ(operand.U32(runBytes/4), words)
	build.JG(operand.LabelRef("run"))
	build.VZEROUPPER()
	build.RET()
}
