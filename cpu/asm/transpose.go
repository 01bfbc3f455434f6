package main

import (
	"fmt"

	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// emitTranspose emits the kernel that transposes a square whose side is a slot.
// Each pass of its loop turns a strip of rows into a strip of columns.
func emitTranspose(p precision) {
	build.TEXT(fmt.Sprintf("transposeAVX2F%d", 8*p.bytes), build.NOSPLIT, fmt.Sprintf("func(dst, src []%s)", p.goType))
	build.Pragma("noescape")

	const half = 16 // bytes: shuffles work within each half of a vector
	dst, src, strips := base("dst"), base("src"), build.GP64()
	side := half / p.bytes
	build.MOVQ(operand.U32(slotBytes/avx2.bytes), strips)

	build.Label("strip")
	for column := 0; column < slotBytes; column += half {
		// Two small squares, one above the other, lie side by side in the vectors.
		rows := make([]reg.VecVirtual, side)
		for i := range rows {
			rows[i] = build.YMM()
			build.VBROADCASTF128(at(src, i*slotBytes+column), rows[i])
			build.VINSERTF128(operand.U8(1), at(src, (side+i)*slotBytes+column), rows[i], rows[i])
		}
		for i, v := range transposeHalves(p, rows) {
			build.VMOVUPS(v, at(dst, (column/p.bytes+i)*slotBytes))
		}
	}
	build.ADDQ(operand.U32(2*side*slotBytes), src)
	build.ADDQ(operand.U8(avx2.bytes), dst)
	build.DECQ(strips)
	build.JNZ(operand.LabelRef("strip"))
	build.VZEROUPPER()
	build.RET()
}

// transposeHalves transposes n rows by log n perfect shuffles.
func transposeHalves(p precision, rows []reg.VecVirtual) []reg.VecVirtual {
	n := len(rows)
	for done := 1; done < n; done *= 2 {
		next := make([]reg.VecVirtual, n)
		for i := range n / 2 {
			next[2*i], next[2*i+1] = build.YMM(), build.YMM()
			p.unpackLow(rows[n/2+i], rows[i], next[2*i])
			p.unpackHigh(rows[n/2+i], rows[i], next[2*i+1])
		}
		rows = next
	}
	return rows
}
