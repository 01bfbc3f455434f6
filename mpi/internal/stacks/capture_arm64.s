#include "go_asm.h"
#include "textflag.h"

// These are the walks of capture_amd64.s.
TEXT ·Capture(SB), NOSPLIT|NOFRAME, $0-8
	MOVD s+0(FP), R0
	MOVD $const_depth, R1
	MOVD R29, R2

next:
	MOVD   8(R2), R3
	MOVD.P R3, 8(R0)
	SUB    $1, R1
	CBZ    R1, done
	MOVD   R2, R4
	MOVD   (R2), R2
	SUB    R4, R2, R3
	CMP    $(1<<20), R3
	BLS    next

done:
	RET

TEXT ·IsCurrent(SB), NOSPLIT|NOFRAME, $0-9
	MOVD s+0(FP), R0
	MOVD $const_depth, R1
	MOVD R29, R2
	MOVB ZR, ret+8(FP)

next:
	MOVD.P 8(R0), R3
	CBZ    R3, same
	MOVD   8(R2), R4
	CMP    R3, R4
	BNE    done
	MOVD   (R2), R2
	SUB    $1, R1
	CBNZ   R1, next

same:
	MOVD $1, R3
	MOVB R3, ret+8(FP)

done:
	RET
