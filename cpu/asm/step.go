package main

import (
	"fmt"
	"math"
	"slices"

	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// A stepKernel applies any one formula to a run of slots.
type stepKernel struct {
	isa       isa
	precision precision
	constants *constantPool

	dst, src, p, q reg.Register
	span, column   reg.Register // in bytes
	left           reg.Register // slots
}

// A constantPool is the numbers that one precision's kernels broadcast.
type constantPool struct {
	precision precision
	bits      []uint64
}

func (c *constantPool) name() string { return fmt.Sprint("constantsF", 8*c.precision.bytes) }

func (c *constantPool) at(value float64) operand.Mem {
	bits := math.Float64bits(value)
	if c.precision.bytes == 4 {
		bits = uint64(math.Float32bits(float32(value)))
	}
	if !slices.Contains(c.bits, bits) {
		c.bits = append(c.bits, bits)
	}
	return operand.NewDataAddr(operand.NewStaticSymbol(c.name()), slices.Index(c.bits, bits)*c.precision.bytes)
}

func emitSteps(p precision) {
	constants := &constantPool{precision: p}
	for _, isa := range []isa{avx512, avx2} {
		(&stepKernel{isa: isa, precision: p, constants: constants}).emit()
	}
	build.GLOBL(constants.name(), build.RODATA|build.NOPTR)
	for i, bits := range constants.bits {
		if p.bytes == 4 {
			build.DATA(4*i, operand.U32(bits))
		} else {
			build.DATA(8*i, operand.U64(bits))
		}
	}
}

func (k *stepKernel) emit() {
	build.TEXT(fmt.Sprintf("step%sF%d", k.isa.name, 8*k.precision.bytes), build.NOSPLIT,
		fmt.Sprintf("func(formula int, dst, src, p, q []%s, slots, span int)", k.precision.goType))
	build.Pragma("noescape")

	k.dst, k.src, k.p, k.q = base("dst"), base("src"), base("p"), base("q")
	k.left, k.span, k.column = build.Load(build.Param("slots"), build.GP64()), build.Load(build.Param("span"), build.GP64()), build.GP64()
	build.IMUL3Q(operand.U8(k.precision.bytes), k.span, k.span)
	number := build.Load(build.Param("formula"), build.GP64())
	for i, f := range formulas(k.precision) {
		if f.form == scalar {
			continue
		}
		build.Commentf("%s is %s.", f.name, f.doc)
		build.CMPQ(number, operand.U8(i))
		build.JNE(operand.LabelRef("not_" + f.name))
		if f.form != lengthy {
			k.loop(f, partials)
		}
		k.loop(f, 1)
		build.VZEROUPPER()
		build.RET()
		build.Label("not_" + f.name)
	}
	build.RET()
}

// loop emits a loop that takes a group of slots at a time, while there are that many.
func (k *stepKernel) loop(f formula, group int) {
	label := func(part string) string { return fmt.Sprintf("%s_%d_%s", f.name, group, part) }
	build.Label(label("slots"))
	build.CMPQ(k.left, operand.U8(group))
	build.JL(operand.LabelRef(label("done")))
	build.XORQ(k.column, k.column)

	build.Label(label("column"))
	// A few registers are left for constants, and for what passes within a bundle.
	chains := group
	for chains*f.result.mostHeld() > k.isa.vectors-4 {
		chains /= 2
	}
	if chains == 0 {
		panic(f.name + " holds more results at once than there are registers")
	}
	for first := 0; first < group; first += chains {
		k.compute(f, first, chains)
	}
	build.ADDQ(operand.U8(k.isa.bytes), k.column)
	build.CMPQ(k.column, k.span)
	build.JL(operand.LabelRef(label("column")))

	build.ADDQ(operand.U32(group*slotBytes), k.src)
	// Each whole group of a reduction feeds the same partial results.
	if f.form != reduced || group < partials {
		build.ADDQ(operand.U32(group*slotBytes), k.dst)
	}
	build.SUBQ(operand.U8(group), k.left)
	build.JMP(operand.LabelRef(label("slots")))
	build.Label(label("done"))
}

// compute emits a formula for one vector of each of some slots. They take turns, a
// bundle at a time, since each instruction waits for the one before it in its own chain.
func (k *stepKernel) compute(f formula, first, chains int) {
	results := make([]map[*expr]reg.VecVirtual, chains)
	for chain := range results {
		results[chain] = map[*expr]reg.VecVirtual{}
	}
	later := f.result.operations()
	for _, bundle := range f.result.bundles() {
		broadcast := map[float64]reg.VecVirtual{}
		for chain, result := range results {
			for i, e := range bundle {
				args := make([]reg.VecVirtual, len(e.args))
				for n, arg := range e.args {
					switch arg.op {
					case opConstant:
						if broadcast[arg.value] == nil {
							broadcast[arg.value] = k.splat(arg.value)
						}
						args[n] = broadcast[arg.value]
					case opInput: // loaded at each use, which spares a register
						args[n] = k.isa.register()
						build.VMOVUPS(k.input(arg, first+chain), args[n])
					default:
						args[n] = result[arg]
					}
				}
				// A multiply-add overwrites its first operand.
				if a := e.args[0]; e.op == opFMA && (a.op == opConstant || a.op != opInput && reads(later[i+1:], a)) {
					copied := k.isa.register()
					build.VMOVAPS(args[0], copied)
					args[0] = copied
				}
				result[e] = k.instruction(e.op, args)
			}
		}
		later = later[len(bundle):]
	}
	for chain, result := range results {
		build.VMOVUPS(result[f.result], k.input(inY, first+chain))
	}
}

func (k *stepKernel) input(e *expr, slotNumber int) operand.Mem {
	switch e {
	case inX:
		return slot(k.src, k.column, slotNumber*slotBytes)
	case inY:
		return slot(k.dst, k.column, slotNumber*slotBytes)
	case inP:
		return slot(k.p, k.column, 0)
	}
	return slot(k.q, k.column, 0)
}

func (k *stepKernel) splat(value float64) reg.VecVirtual {
	v := k.isa.register()
	k.precision.broadcast(k.constants.at(value), v)
	return v
}

// instruction emits one operation. Go writes operands in the reverse of Intel's order.
func (k *stepKernel) instruction(o op, a []reg.VecVirtual) reg.VecVirtual {
	p, out := k.precision, k.isa.register()
	switch o {
	case opAdd:
		p.add(a[1], a[0], out)
	case opSub:
		p.sub(a[1], a[0], out)
	case opMul:
		p.mul(a[1], a[0], out)
	case opDiv:
		p.div(a[1], a[0], out)
	case opFMA:
		p.fmaInPlace(a[2], a[1], a[0])
		return a[0]
	case opAtLeast: // Given a NaN, these two return the operand that Go writes first.
		p.max(a[0], a[1], out)
	case opAtMost:
		p.min(a[0], a[1], out)
	case opNegAbs:
		build.VORPS(k.splat(math.Copysign(0, -1)), a[0], out)
	case opPow2:
		p.shiftLeft(operand.U8(p.fraction), a[0], out)
	case opSqrt:
		p.sqrt(a[0], out)
	case opIfLess, opIfEqual:
		predicate := map[op]operand.U8{opIfLess: 0x11, opIfEqual: 0}[o] // both are false for a NaN
		if k.isa.name == avx512.name {
			mask := build.K()
			p.compare(predicate, a[1], a[0], mask)
			p.blendMasked(a[2], a[3], mask, out)
		} else {
			p.compare(predicate, a[1], a[0], out)
			build.VBLENDVPS(out, a[2], a[3], out)
		}
	default:
		panic("a leaf is no operation")
	}
	return out
}
