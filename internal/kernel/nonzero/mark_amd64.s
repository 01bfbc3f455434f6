#include "textflag.h"

// The comparison that Go's != makes: it is true of a NaN.
#define NOT_EQUAL $4

// func markFloat32(masks []mask, row []byte)
TEXT ·markFloat32(SB), NOSPLIT, $0-48
	MOVQ   masks_base+0(FP), DI
	MOVQ   masks_len+8(FP), CX
	MOVQ   row_base+24(FP), SI
	LEAQ   (DI)(CX*8), CX
	VXORPS Y0, Y0, Y0
	JMP    more

sixteen:
	PREFETCHT0 2048(SI)
	VCMPPS     NOT_EQUAL, (SI), Y0, Y1
	VCMPPS     NOT_EQUAL, 32(SI), Y0, Y2
	VMOVMSKPS  Y1, AX
	VMOVMSKPS  Y2, BX
	MOVB       AX, (DI)
	MOVB       BX, 1(DI)
	ADDQ       $64, SI
	ADDQ       $2, DI

more:
	CMPQ DI, CX
	JB   sixteen
	VZEROUPPER
	RET

// func markFloat64(masks []mask, row []byte)
TEXT ·markFloat64(SB), NOSPLIT, $0-48
	MOVQ   masks_base+0(FP), DI
	MOVQ   masks_len+8(FP), CX
	MOVQ   row_base+24(FP), SI
	LEAQ   (DI)(CX*8), CX
	VXORPS Y0, Y0, Y0
	JMP    more

eight:
	PREFETCHT0 2048(SI)
	VCMPPD     NOT_EQUAL, (SI), Y0, Y1
	VCMPPD     NOT_EQUAL, 32(SI), Y0, Y2
	VMOVMSKPD  Y1, AX
	VMOVMSKPD  Y2, BX
	SHLL       $4, BX
	ORL        BX, AX
	MOVB       AX, (DI)
	ADDQ       $64, SI
	INCQ       DI

more:
	CMPQ DI, CX
	JB   eight
	VZEROUPPER
	RET
