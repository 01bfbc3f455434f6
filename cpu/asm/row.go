package main

import (
	"fmt"

	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/gotypes"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// entriesAhead is how many of a row's entries ahead their weights are prefetched. A pruned
// layer's record takes about a twentieth of the time that a load from memory does.
const entriesAhead = 20

// A rowKernel goes through the entries of one sparse row. Each entry's source has
// a record of its edges, which is a mask and its weights, or a list.
type rowKernel struct {
	precision precision
	// unit is the bytes in which the starts of the records are counted.
	unit int

	sums, starts, records reg.Register
	index, value, entry   reg.Register
}

func beginRowKernel(name string, p precision, unit int) rowKernel {
	build.TEXT(fmt.Sprintf("%sF%d", name, 8*p.bytes), build.NOSPLIT,
		fmt.Sprintf("func(sums []%[1]s, starts []uint32, records []byte, index []int32, value []%[1]s)", p.goType))
	build.Pragma("noescape")
	return rowKernel{p, unit, base("sums"), base("starts"), base("records"), base("index"), base("value"), build.GP64()}
}

// eachEntry emits a loop over the entries. Its body gets a vector that is filled with the entry's value,
// the entry's source, the address of its record, and how far from that a later entry's record lies.
func (k rowKernel) eachEntry(label string, isa isa, body func(x reg.VecVirtual, source, record, toLater reg.Register)) {
	build.XORQ(k.entry, k.entry)
	build.JMP(operand.LabelRef(label + "_more"))
	build.Label(label)

	build.Comment("Fetch the start of a distant entry's record, and the first lines of a later entry's.")
	build.PREFETCHT0(k.start(k.sourceAhead(2*entriesAhead), 0))
	source := k.sourceAhead(entriesAhead)
	limit(source, build.Param("starts").Len())
	later := k.record(source, 0)
	build.PREFETCHT0(at(later, 0))
	build.PREFETCHT0(at(later, lineBytes))

	x := isa.register()
	k.precision.broadcast(operand.Mem{Base: k.value, Index: k.entry, Scale: uint8(k.precision.bytes)}, x)
	source = load32(operand.Mem{Base: k.index, Index: k.entry, Scale: 4})
	record := k.record(source, 0)
	build.SUBQ(record, later)
	body(x, source, record, later)

	build.INCQ(k.entry)
	build.Label(label + "_more")
	build.CMPQ(k.entry, resolve(build.Param("index").Len()))
	build.JB(operand.LabelRef(label))
}

// sourceAhead loads the source of an entry after the current one. It looks past the
// row's end, where the next row usually lies, and so may find any number.
func (k rowKernel) sourceAhead(entries int) reg.Register {
	entry := build.GP64()
	build.LEAQ(at(k.entry, entries), entry)
	limit(entry, build.Param("index").Cap())
	return load32(operand.Mem{Base: k.index, Index: entry, Scale: 4})
}

func (k rowKernel) start(source reg.Register, after int) operand.Mem {
	return operand.Mem{Base: k.starts, Index: source, Scale: 4, Disp: 4 * after}
}

// record returns the address of a source's record, or of one so many after it.
func (k rowKernel) record(source reg.Register, after int) reg.Register {
	record := load32(k.start(source, after))
	build.IMUL3Q(operand.U8(k.unit), record, record)
	build.ADDQ(k.records, record)
	return record
}

// limit lowers an unsigned number to below a length.
func limit(r reg.Register, length gotypes.Component) {
	last := build.Load(length, build.GP64())
	build.DECQ(last)
	build.CMPQ(r, last)
	build.CMOVQHI(last, r)
}

// emitRowMasks emits the row kernel for records that are masks. A vector spans output neurons, and the
// weights are spread over the lanes whose bits are set. Each pass keeps its sums in registers.
func emitRowMasks(isa isa, p precision) {
	k := beginRowKernel("rowMasks"+isa.name, p, p.bytes)
	lanes, vectors := isa.bytes/p.bytes, isa.vectors/2
	add := k.addExpanded
	if isa.name == avx2.name {
		table := build.GP64()
		build.LEAQ(expansionsOf(p), table)
		add = func(sum, x reg.VecVirtual, mask operand.Mem, bit int, weights reg.Register) reg.Register {
			return k.addPermuted(table, sum, x, mask, bit, weights)
		}
	}
	for first := 0; first < maskBits; first += vectors * lanes {
		build.Commentf("Neurons %d to %d, if there are any.", first, first+vectors*lanes-1)
		build.CMPQ(resolve(build.Param("sums").Len()), operand.U32(first))
		build.JLE(operand.LabelRef("done"))
		acc := layerKernel{isa: isa}.zeros(pass{neurons: 1, vectors: vectors})[0]
		k.eachEntry(fmt.Sprint("entry_", first), isa, func(x reg.VecVirtual, _, record, toLater reg.Register) {
			weights := build.GP64()
			skip := func(bits reg.Register) {
				build.POPCNTQ(bits, bits)
				build.LEAQ(operand.Mem{Base: weights, Index: bits, Scale: uint8(p.bytes)}, weights)
			}
			build.LEAQ(at(record, maskBits/8), weights)
			for bit := 0; bit < first; bit += 32 {
				skip(load32(at(record, bit/8)))
			}
			for v, sum := range acc {
				if v*isa.bytes%lineBytes == 0 { // into L2, which can have more misses outstanding than L1
					build.PREFETCHT1(slot(weights, toLater, lineBytes))
				}
				bit := first + v*lanes
				skip(add(sum, x, at(record, bit/8), bit%8, weights))
			}
		})
		for v, sum := range acc {
			build.VMOVUPS(sum, at(k.sums, (first+v*lanes)*p.bytes))
		}
	}
	build.Label("done")
	build.VZEROUPPER()
	build.RET()
}

// addExpanded emits one vector's edges with AVX-512, and returns their bits of the mask.
func (k rowKernel) addExpanded(sum, x reg.VecVirtual, mask operand.Mem, _ int, weights reg.Register) reg.Register {
	bits, set, w := build.GP64(), build.K(), build.ZMM()
	if k.precision.bytes == 4 {
		build.MOVWLZX(mask, bits.As32())
	} else {
		build.MOVBLZX(mask, bits.As32())
	}
	build.KMOVW(bits.As32(), set)
	// Some processors are very slow to expand from memory.
	build.VMOVUPS(at(weights, 0), w)
	k.precision.expand(w, set, w)
	k.precision.fma(w, x, set, sum)
	return bits
}

// addPermuted is addExpanded for AVX2, which looks up a permutation for the bits from a byte's bit on.
func (k rowKernel) addPermuted(table reg.Register, sum, x reg.VecVirtual, mask operand.Mem, bit int, weights reg.Register) reg.Register {
	bits, from, w := build.GP64(), build.YMM(), build.YMM()
	build.MOVBLZX(mask, bits.As32())
	if lanes := avx2.bytes / k.precision.bytes; bit > 0 {
		build.SHRL(operand.U8(bit), bits.As32())
	} else if lanes < 8 {
		build.ANDL(operand.U8(1<<lanes-1), bits.As32())
	}
	build.VPMOVSXBD(operand.Mem{Base: table, Index: bits, Scale: 8}, from)
	build.VPERMPS(at(weights, 0), from, w)
	k.precision.fmaInPlace(sum, x, w)
	build.VBLENDVPS(from, w, sum, sum)
	return bits
}

func expansionsOf(p precision) operand.Mem {
	return operand.NewDataAddr(operand.NewStaticSymbol(fmt.Sprint("expansionsF", 8*p.bytes)), 0)
}

// emitExpansions emits the permutations of addPermuted. For each set of lanes, each 32-bit word of a vector has
// a byte. It names the word of the weights that goes there, and has its top bit set if any does.
func emitExpansions(p precision) {
	build.GLOBL(expansionsOf(p).Symbol.Name, build.RODATA|build.NOPTR)
	for set := range 1 << (avx2.bytes / p.bytes) {
		var bytes, next uint64
		for word := range 8 {
			if set>>(4*word/p.bytes)&1 != 0 {
				bytes |= (0x80 | next) << (8 * word)
				next++
			}
		}
		build.DATA(8*set, operand.U64(bytes))
	}
}

// emitRowLists emits the row kernel for records that are lists. Their neurons lie anywhere, so
// each sum is loaded, added to and stored alone, and one kernel serves both instruction sets.
func emitRowLists(p precision) {
	k := beginRowKernel("rowListsAVX2", p, stripKernel{layerKernel{precision: p, panel: gatherPanel}}.stepBytes())
	k.eachEntry("entry", avx2, func(x reg.VecVirtual, source, step, toLater reg.Register) {
		end := k.record(source, 1)
		build.JMP(operand.LabelRef("step_more"))
		build.Label("step")
		build.PREFETCHT0(slot(step, toLater, 2*lineBytes))
		neurons := build.GP64()
		build.MOVQ(at(step, gatherPanel*p.bytes), neurons)
		for j := range gatherPanel {
			neuron, y := build.GP64(), build.XMM()
			build.MOVWLZX(neurons.As16(), neuron.As32())
			build.SHRQ(operand.U8(16), neurons)
			sum := operand.Mem{Base: k.sums, Index: neuron, Scale: uint8(p.bytes)}
			p.moveScalar(at(step, j*p.bytes), y)
			p.fmaScalar(sum, x.AsX(), y)
			p.moveScalar(y, sum)
		}
		build.ADDQ(operand.U8(k.unit), step)
		build.Label("step_more")
		build.CMPQ(step, end)
		build.JB(operand.LabelRef("step"))
	})
	build.VZEROUPPER()
	build.RET()
}
