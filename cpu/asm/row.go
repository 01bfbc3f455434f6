package main

import (
	"fmt"

	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// entriesAhead is how many of a row's entries ahead their weights are prefetched.
const entriesAhead = 6

// A rowCursor goes through the entries of one sparse row.
type rowCursor struct {
	precision    precision
	index, value reg.Register
	// A prefetch may look as far as entry last of the array. The next row usually lies there.
	last reg.Register
	at   reg.Register
}

func newRowCursor(p precision) rowCursor {
	last := build.Load(build.Param("index").Cap(), build.GP64())
	build.DECQ(last)
	return rowCursor{p, base("index"), base("value"), last, build.GP64()}
}

// each emits a loop over the entries. Its body gets a vector that is filled with the entry's value.
func (c rowCursor) each(label string, vector func() reg.VecVirtual, body func(x reg.VecVirtual)) {
	count, err := build.Param("index").Len().Resolve()
	if err != nil {
		panic(err)
	}
	build.XORQ(c.at, c.at)
	build.JMP(operand.LabelRef(label + "_more"))
	build.Label(label)
	x := vector()
	c.precision.broadcast(operand.Mem{Base: c.value, Index: c.at, Scale: uint8(c.precision.bytes)}, x)
	body(x)
	build.INCQ(c.at)
	build.Label(label + "_more")
	build.CMPQ(c.at, count.Addr)
	build.JB(operand.LabelRef(label))
}

// source loads the source of the current entry, or of one so many after it.
// One that lies past the row's end may be any number.
func (c rowCursor) source(ahead int) reg.Register {
	entry := c.at
	if ahead > 0 {
		entry = build.GP64()
		build.LEAQ(at(c.at, ahead), entry)
		limit(entry, c.last)
	}
	return load32(operand.Mem{Base: c.index, Index: entry, Scale: 4})
}

// limit lowers an unsigned number to most.
func limit(r, most reg.Register) {
	build.CMPQ(r, most)
	build.CMOVQHI(most, r)
}

// emitRowTable emits the row kernel for weights that are a table. A vector spans output
// neurons, and as many sums as the registers hold stay there through all of the entries.
func emitRowTable(isa isa, p precision) {
	build.TEXT(fmt.Sprintf("rowTable%sF%d", isa.name, 8*p.bytes), build.NOSPLIT,
		fmt.Sprintf("func(sums, table []%[1]s, index []int32, value []%[1]s)", p.goType))
	build.Pragma("noescape")

	sums, table, entries := base("sums"), base("table"), newRowCursor(p)
	stride := build.Load(build.Param("sums").Len(), build.GP64())
	build.IMUL3Q(operand.U8(p.bytes), stride, stride)
	left := clone(stride)
	weightsOf := func(source reg.Register) reg.Register {
		build.IMULQ(stride, source)
		build.ADDQ(table, source)
		return source
	}

	for bytes := 8 * slotBytes; bytes >= slotBytes; bytes /= 2 {
		if bytes > isa.sums*isa.bytes {
			continue
		}
		label := func(name string) string { return fmt.Sprint(name, "_", bytes) }
		build.Commentf("Take %d bytes of sums at a time, while there are that many.", bytes)
		build.Label(label("pass"))
		build.CMPQ(left, operand.U32(bytes))
		build.JB(operand.LabelRef(label("done")))
		acc := layerKernel{isa: isa}.zeros(pass{neurons: 1, vectors: bytes / isa.bytes})[0]
		entries.each(label("entry"), isa.register, func(x reg.VecVirtual) {
			later := weightsOf(entries.source(entriesAhead))
			weights := weightsOf(entries.source(0))
			for v, sum := range acc {
				if v*isa.bytes%lineBytes == 0 {
					build.PREFETCHT1(at(later, v*isa.bytes))
				}
				p.fma(at(weights, v*isa.bytes), x, sum)
			}
		})
		for v, sum := range acc {
			build.VMOVUPS(sum, at(sums, v*isa.bytes))
		}
		build.ADDQ(operand.U32(bytes), sums)
		build.ADDQ(operand.U32(bytes), table)
		build.SUBQ(operand.U32(bytes), left)
		build.JMP(operand.LabelRef(label("pass")))
		build.Label(label("done"))
	}
	build.VZEROUPPER()
	build.RET()
}

// emitRowLists emits the row kernel for weights that are lists. Their neurons lie anywhere, so
// each sum is loaded, added to and stored alone, and one kernel serves both instruction sets.
func emitRowLists(p precision) {
	const listLines = 4 // that are prefetched from the start of a list
	stepBytes := stripKernel{layerKernel{precision: p, panel: gatherPanel}}.stepBytes()
	build.TEXT(fmt.Sprintf("rowListsAVX2F%d", 8*p.bytes), build.NOSPLIT,
		fmt.Sprintf("func(sums []%[1]s, starts []uint32, steps []byte, index []int32, value []%[1]s)", p.goType))
	build.Pragma("noescape")

	sums, starts, steps, entries := base("sums"), base("starts"), base("steps"), newRowCursor(p)
	lastStart := build.Load(build.Param("starts").Len(), build.GP64())
	build.DECQ(lastStart)
	start := func(source reg.Register, disp int) operand.Mem {
		return operand.Mem{Base: starts, Index: source, Scale: 4, Disp: disp}
	}
	stepAt := func(start operand.Mem) reg.Register {
		step := load32(start)
		build.IMUL3Q(operand.U8(stepBytes), step, step)
		build.ADDQ(steps, step)
		return step
	}

	entries.each("entry", build.YMM, func(x reg.VecVirtual) {
		build.Comment("Fetch where a later list starts, and the start of a nearer one.")
		build.PREFETCHT0(start(entries.source(2*entriesAhead), 0))
		nearer := entries.source(entriesAhead)
		limit(nearer, lastStart)
		list := stepAt(start(nearer, 0))
		for line := range listLines {
			build.PREFETCHT0(at(list, line*lineBytes))
		}

		source := entries.source(0)
		step, end := stepAt(start(source, 0)), stepAt(start(source, 4))
		// Where loads may not pass a store whose address is unknown, as on many virtual machines, each
		// step's neurons would wait for the step before. So they are loaded some steps early.
		var neurons [stepsReadAhead]reg.GPVirtual
		loadNeurons := func(ahead int, to reg.Register) { build.MOVQ(at(step, ahead*stepBytes+gatherPanel*p.bytes), to) }
		for i := range neurons {
			neurons[i] = build.GP64()
			loadNeurons(i, neurons[i])
		}
		build.JMP(operand.LabelRef("step_more"))
		build.Label("step")
		four := build.GP64()
		build.MOVQ(neurons[0], four)
		for i := range stepsReadAhead - 1 {
			build.MOVQ(neurons[i+1], neurons[i])
		}
		loadNeurons(stepsReadAhead, neurons[stepsReadAhead-1])
		for j := range gatherPanel {
			neuron, y := four, build.XMM()
			if j < gatherPanel-1 {
				neuron = build.GP64()
				build.MOVWLZX(four.As16(), neuron.As32())
				build.SHRQ(operand.U8(16), four)
			}
			sum := operand.Mem{Base: sums, Index: neuron, Scale: uint8(p.bytes)}
			p.moveScalar(at(step, j*p.bytes), y)
			p.fmaScalar(sum, x.AsX(), y)
			p.moveScalar(y, sum)
		}
		build.ADDQ(operand.U8(stepBytes), step)
		build.Label("step_more")
		build.CMPQ(step, end)
		build.JB(operand.LabelRef("step"))
	})
	build.VZEROUPPER()
	build.RET()
}
