package main

import (
	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/gotypes"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// An isa is a vector instruction set.
type isa struct {
	name     string
	bytes    int // in a vector
	sums     int // the most accumulators that leave registers for their operands
	vectors  int // registers
	register func() reg.VecVirtual
	// broadcast128 fills a vector with copies of 16 bytes.
	broadcast128 func(from, to operand.Op)
}

var (
	avx512 = isa{"AVX512", 64, 16, 32, build.ZMM, func(from, to operand.Op) { build.VBROADCASTF32X4(from, to) }}
	avx2   = isa{"AVX2", 32, 12, 16, build.YMM, build.VBROADCASTF128}
)

// A precision is a Go type and the instructions that work on it.
type precision struct {
	goType   string
	bytes    int
	fraction int     // bits below the exponent field
	bias     float64 // of the exponent

	broadcast                       func(...operand.Op)
	fma, fmaInPlace                 func(...operand.Op) // these overwrite the addend, and a factor
	add, sub, mul, div, max, min    func(...operand.Op)
	compare, blendMasked, shiftLeft func(...operand.Op)
	unpackLow, unpackHigh, sqrt     func(...operand.Op)
	moveScalar, fmaScalar           func(...operand.Op) // the second overwrites a factor
	signs                           func(from, to operand.Op)
	expand                          func(from, mask, to operand.Op)
}

var (
	single = precision{
		"float32", 4, 23, 127, build.VBROADCASTSS, build.VFMADD231PS, build.VFMADD213PS,
		build.VADDPS, build.VSUBPS, build.VMULPS, build.VDIVPS, build.VMAXPS, build.VMINPS,
		build.VCMPPS, build.VBLENDMPS, build.VPSLLD, build.VUNPCKLPS, build.VUNPCKHPS, build.VSQRTPS,
		build.VMOVSS, build.VFMADD213SS, build.VMOVMSKPS, build.VEXPANDPS_Z,
	}
	double = precision{
		"float64", 8, 52, 1023, build.VBROADCASTSD, build.VFMADD231PD, build.VFMADD213PD,
		build.VADDPD, build.VSUBPD, build.VMULPD, build.VDIVPD, build.VMAXPD, build.VMINPD,
		build.VCMPPD, build.VBLENDMPD, build.VPSLLQ, build.VUNPCKLPD, build.VUNPCKHPD, build.VSQRTPD,
		build.VMOVSD, build.VFMADD213SD, build.VMOVMSKPD, build.VEXPANDPD_Z,
	}
)

// at addresses base + disp.
func at(base reg.Register, disp int) operand.Mem { return operand.Mem{Base: base, Disp: disp} }

// slot addresses base + offset + disp.
func slot(base, offset reg.Register, disp int) operand.Mem {
	return operand.Mem{Base: base, Index: offset, Scale: 1, Disp: disp}
}

// base loads the address of a slice parameter's first element.
func base(param string) reg.Register { return build.Load(build.Param(param).Base(), build.GP64()) }

// address returns where a scalar parameter lies.
func address(param string) operand.Mem { return resolve(build.Param(param)) }

func resolve(c gotypes.Component) operand.Mem {
	scalar, err := c.Resolve()
	if err != nil {
		panic(err)
	}
	return scalar.Addr
}

// load32 loads an unsigned 32-bit number into a new 64-bit register.
func load32(from operand.Mem) reg.Register {
	r := build.GP64()
	build.MOVL(from, r.As32())
	return r
}

func clone(r reg.Register) reg.Register {
	c := build.GP64()
	build.MOVQ(r, c)
	return c
}
