package main

import (
	"fmt"

	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// emitScreen emits the kernel that finds the lanes in which some slots need a closer look.
// It is bound by reading them, so longer vectors would gain little.
func emitScreen(p precision) {
	const notAtMost, unordered = 0x16, 0x03 // comparisons, which are both true of a NaN
	const vectors = slotBytes / 32
	build.TEXT(fmt.Sprintf("screenAVX2F%d", 8*p.bytes), build.NOSPLIT, fmt.Sprintf("func(src, limits []%s) (above, notFinite uint32)", p.goType))
	build.Pragma("noescape")

	src, limits := base("src"), base("limits")
	end := build.Load(build.Param("src").Len(), build.GP64())
	build.LEAQ(operand.Mem{Base: src, Index: end, Scale: uint8(p.bytes)}, end)
	var greatest, nans [vectors]reg.VecVirtual
	for v := range vectors {
		greatest[v], nans[v] = build.YMM(), build.YMM()
		build.VMOVAPS(at(src, v*avx2.bytes), greatest[v])
		build.VXORPS(nans[v], nans[v], nans[v])
	}

	build.Label("slot")
	for v := range vectors {
		x := build.YMM()
		build.VMOVAPS(at(src, v*avx2.bytes), x)
		p.max(x, greatest[v], greatest[v])
		// x - x is a NaN unless x is finite, and then it has no bit set.
		p.sub(x, x, x)
		build.VORPS(x, nans[v], nans[v])
	}
	build.ADDQ(operand.U32(slotBytes), src)
	build.CMPQ(src, end)
	build.JB(operand.LabelRef("slot"))

	for v := range vectors {
		p.compare(operand.U8(notAtMost), at(limits, v*avx2.bytes), greatest[v], greatest[v])
		p.compare(operand.U8(unordered), nans[v], nans[v], nans[v])
	}
	for result, found := range [][vectors]reg.VecVirtual{greatest, nans} {
		lanes := build.GP32()
		build.XORL(lanes, lanes)
		for v := range vectors {
			some := build.GP32()
			p.signs(found[v], some)
			build.SHLL(operand.U8(v*avx2.bytes/p.bytes), some)
			build.ORL(some, lanes)
		}
		build.Store(lanes, build.ReturnIndex(result))
	}
	build.VZEROUPPER()
	build.RET()
}
