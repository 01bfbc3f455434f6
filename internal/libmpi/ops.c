// Reductions that some MPIs get wrong. Open MPI 4.1's vector code saturates sums
// of 8 and 16 bits, and MPICH 4.0 compares unsigned integers as signed. In both,
// whether a minimum or maximum keeps a NaN depends on the rank and the length.
#include <math.h>

#include "shim.h"

// OP defines an MPI_User_function that combines each a and b into result.
#define OP(name, T, result)                                                                        \
    static void name(void *in, void *inout, int *length, void *type) {                             \
        const T *restrict from = in;                                                               \
        T *restrict to = inout;                                                                    \
        for (int i = 0, n = *length; i < n; i++) {                                                 \
            T a = from[i], b = to[i];                                                              \
            to[i] = result;                                                                        \
        }                                                                                          \
    }

#define UNSIGNED_OPS(bits)                                                                         \
    OP(min_uint##bits, uint##bits##_t, a < b ? a : b)                                              \
    OP(max_uint##bits, uint##bits##_t, a > b ? a : b)

OP(sum_8, uint8_t, a + b)
OP(sum_16, uint16_t, a + b)
UNSIGNED_OPS(8)
UNSIGNED_OPS(16)
UNSIGNED_OPS(32)
UNSIGNED_OPS(64)

// Floats follow Go's min and max: a NaN wins, and -0 is less than +0. The result
// has the same bits in either order, since ranks combine in different orders.
// Comparing both ways round gives one number twice, or else both zeros, whose
// sign bits `merge` settles. Written so, the loop compiles to vector code.
#define FLOAT_OP(name, T, Bits, beats, merge)                                                      \
    static inline T name##_of(T a, T b) {                                                          \
        union {                                                                                    \
            T value;                                                                               \
            Bits bits;                                                                             \
        } x = {a beats b ? a : b}, y = {b beats a ? b : a};                                        \
        x.bits = x.bits merge y.bits;                                                              \
        return isunordered(a, b) ? (T)NAN : x.value;                                               \
    }                                                                                              \
    OP(name, T, name##_of(a, b))

FLOAT_OP(min_float, float, uint32_t, <, |)
FLOAT_OP(max_float, float, uint32_t, >, &)
FLOAT_OP(min_double, double, uint64_t, <, |)
FLOAT_OP(max_double, double, uint64_t, >, &)

// A NaN wins here too, and ties go to the least index. Fields are copied singly,
// since MPI's buffers may end before the last pair's padding.
#define LOC_OP(name, T, beats)                                                                     \
    static void name##loc_##T(void *in, void *inout, int *length, void *type) {                    \
        struct {                                                                                   \
            T value;                                                                               \
            int index;                                                                             \
        } *from = in, *to = inout;                                                                 \
        for (int i = 0, n = *length; i < n; i++) {                                                 \
            T a = from[i].value, b = to[i].value, best = name##_##T##_of(a, b);                    \
            bool tie = a == b || (isnan(a) && isnan(b));                                           \
            if (tie ? from[i].index < to[i].index : isnan(a) || a beats b) {                       \
                to[i].index = from[i].index;                                                       \
            }                                                                                      \
            to[i].value = best;                                                                    \
        }                                                                                          \
    }

LOC_OP(min, float, <)
LOC_OP(max, float, >)
LOC_OP(min, double, <)
LOC_OP(max, double, >)

int mr_create_op(enum own_op op, handle *made) {
    static void (*const functions[])(void *, void *, int *, void *) = {
#define X(name) name,
        OWN_OPS(X)
#undef X
    };
    return mr_mpi.Op_create(functions[op], 1, made);
}
