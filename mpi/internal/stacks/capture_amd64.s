#include "go_asm.h"
#include "textflag.h"

// A frame pointer points to the caller's frame pointer, and the return address follows that.
// The walk ends at a frame that does not lie within 1 MiB above the last. That is the
// end of the goroutine's stack, or the beginning of C's, which may have no frame pointers.
TEXT ·Capture(SB), NOSPLIT|NOFRAME, $0-8
	MOVQ s+0(FP), DI
	MOVQ $const_depth, CX
	MOVQ BP, AX

next:
	MOVQ 8(AX), DX
	MOVQ DX, (DI)
	ADDQ $8, DI
	DECQ CX
	JEQ  done
	MOVQ AX, BX
	MOVQ (AX), AX
	MOVQ AX, DX
	SUBQ BX, DX
	CMPQ DX, $(1<<20)
	JLS  next

done:
	RET

// Equal return addresses lead to frames like those that Capture has walked, so this needs no other check.
TEXT ·IsCurrent(SB), NOSPLIT|NOFRAME, $0-9
	MOVQ s+0(FP), DI
	MOVQ $const_depth, CX
	MOVQ BP, AX
	MOVB $0, ret+8(FP)

next:
	MOVQ  (DI), DX
	TESTQ DX, DX
	JEQ   same
	CMPQ  DX, 8(AX)
	JNE   done
	MOVQ  (AX), AX
	ADDQ  $8, DI
	DECQ  CX
	JNE   next

same:
	MOVB $1, ret+8(FP)

done:
	RET
