// Reductions that some MPIs get wrong. Open MPI 4.1's vector code saturates sums
// of 8 and 16 bits, and MPICH 4.0 compares unsigned integers as signed.
#include "shim.h"

#define OP(name, bits, result)                                                                     \
    static void name##bits(void *in, void *inout, int *length, void *type) {                       \
        const uint##bits##_t *restrict from = in;                                                  \
        uint##bits##_t *restrict to = inout;                                                       \
        for (int i = 0, n = *length; i < n; i++) {                                                 \
            uint##bits##_t a = from[i], b = to[i];                                                 \
            to[i] = result;                                                                        \
        }                                                                                          \
    }
#define MIN_AND_MAX(bits) OP(min, bits, a < b ? a : b) OP(max, bits, a > b ? a : b)

OP(sum, 8, a + b)
OP(sum, 16, a + b)
MIN_AND_MAX(8)
MIN_AND_MAX(16)
MIN_AND_MAX(32)
MIN_AND_MAX(64)

// ops.go relies on the order.
int mr_create_ops(handle ops[OWN_OPS]) {
    void (*const functions[OWN_OPS])(void *, void *, int *, void *) = {
        sum8, sum16, min8, min16, min32, min64, max8, max16, max32, max64,
    };
    int code = 0;
    for (int i = 0; i < OWN_OPS && !code; i++) code = mr_mpi.Op_create(functions[i], 1, &ops[i]);
    return code;
}
