package main

import (
	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// emitMove emits the kernel that moves rows between tiles. It permutes 32-bit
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
