//go:build !race

#include "textflag.h"

// func ascendingAVX2(list []int32) bool
TEXT ·ascendingAVX2(SB), NOSPLIT, $0-25
	MOVQ     list_base+0(FP), SI
	MOVQ     list_len+8(FP), CX
	LEAQ     -36(SI)(CX*4), CX
	VMOVDQU  4(CX), Y0
	VPCMPGTD (CX), Y0, Y0

loop:
	VMOVDQU  4(SI), Y1
	VPCMPGTD (SI), Y1, Y1
	VPAND    Y1, Y0, Y0
	ADDQ     $32, SI
	CMPQ     SI, CX
	JB       loop

	VMOVMSKPS Y0, AX
	CMPL      AX, $0xff
	SETEQ     ret+24(FP)
	VZEROUPPER
	RET

// FINITE sets the flag for zero if the CX bytes at SI are finite numbers. Such a
// number less itself has no bit set, and any other gives a NaN.
#define FINITE(SUB) \
	LEAQ    -32(SI)(CX*1), CX \
	VMOVUPS (CX), Y0          \
	SUB     Y0, Y0, Y0        \
loop:                         \
	VMOVUPS (SI), Y1          \
	SUB     Y1, Y1, Y1        \
	VPOR    Y1, Y0, Y0        \
	ADDQ    $32, SI           \
	CMPQ    SI, CX            \
	JB      loop              \
	VPTEST  Y0, Y0            \
	VZEROUPPER

// func finiteFloat32(list []byte) bool
TEXT ·finiteFloat32(SB), NOSPLIT, $0-25
	MOVQ  list_base+0(FP), SI
	MOVQ  list_len+8(FP), CX
	FINITE(VSUBPS)
	SETEQ ret+24(FP)
	RET

// func finiteFloat64(list []byte) bool
TEXT ·finiteFloat64(SB), NOSPLIT, $0-25
	MOVQ  list_base+0(FP), SI
	MOVQ  list_len+8(FP), CX
	FINITE(VSUBPD)
	SETEQ ret+24(FP)
	RET
