//go:build !race

#include "textflag.h"

// COMBINE applies OP to the CX bytes at DI and SI, 128 at a time, and leaves
// the result at DI. CX is a positive multiple of 128.
#define COMBINE(OP) \
loop: \
	VMOVUPS (DI), Y0       \
	VMOVUPS 32(DI), Y1     \
	VMOVUPS 64(DI), Y2     \
	VMOVUPS 96(DI), Y3     \
	OP      (SI), Y0, Y0   \
	OP      32(SI), Y1, Y1 \
	OP      64(SI), Y2, Y2 \
	OP      96(SI), Y3, Y3 \
	VMOVUPS Y0, (DI)       \
	VMOVUPS Y1, 32(DI)     \
	VMOVUPS Y2, 64(DI)     \
	VMOVUPS Y3, 96(DI)     \
	ADDQ    $128, SI       \
	ADDQ    $128, DI       \
	SUBQ    $128, CX       \
	JNZ     loop           \
	VZEROUPPER

// func addFloat32(dst, src []byte)
TEXT ·addFloat32(SB), NOSPLIT, $0-48
	MOVQ dst_base+0(FP), DI
	MOVQ dst_len+8(FP), CX
	MOVQ src_base+24(FP), SI
	COMBINE(VADDPS)
	RET

// func addFloat64(dst, src []byte)
TEXT ·addFloat64(SB), NOSPLIT, $0-48
	MOVQ dst_base+0(FP), DI
	MOVQ dst_len+8(FP), CX
	MOVQ src_base+24(FP), SI
	COMBINE(VADDPD)
	RET

// func addInt32(dst, src []byte)
TEXT ·addInt32(SB), NOSPLIT, $0-48
	MOVQ dst_base+0(FP), DI
	MOVQ dst_len+8(FP), CX
	MOVQ src_base+24(FP), SI
	COMBINE(VPADDD)
	RET

// func addInt64(dst, src []byte)
TEXT ·addInt64(SB), NOSPLIT, $0-48
	MOVQ dst_base+0(FP), DI
	MOVQ dst_len+8(FP), CX
	MOVQ src_base+24(FP), SI
	COMBINE(VPADDQ)
	RET

// func mulFloat32(dst, src []byte)
TEXT ·mulFloat32(SB), NOSPLIT, $0-48
	MOVQ dst_base+0(FP), DI
	MOVQ dst_len+8(FP), CX
	MOVQ src_base+24(FP), SI
	COMBINE(VMULPS)
	RET

// func mulFloat64(dst, src []byte)
TEXT ·mulFloat64(SB), NOSPLIT, $0-48
	MOVQ dst_base+0(FP), DI
	MOVQ dst_len+8(FP), CX
	MOVQ src_base+24(FP), SI
	COMBINE(VMULPD)
	RET

// func moveString(dst, src []byte)
TEXT ·moveString(SB), NOSPLIT, $0-48
	MOVQ dst_base+0(FP), DI
	MOVQ dst_len+8(FP), CX
	MOVQ src_base+24(FP), SI
	REP
	MOVSB
	RET
