// The MPI functions in use, declared without mpi.h.
//
// A handle is an int in MPICH, and a pointer elsewhere. On amd64 and arm64
// Linux either takes one register or one eight-byte stack slot, low bytes first,
// so one declaration serves both. A handle that MPI writes must start as zero.
// Buffers are char pointers, which spares them cgo's run-time search for Go pointers.
#ifndef MILLRACE_FUNCTIONS_H
#define MILLRACE_FUNCTIONS_H

#include <stdbool.h>
#include <stdint.h>

typedef uintptr_t handle;

// Room for the MPI_Status of any ABI.
typedef union {
    int words[8];
    int64_t alignment;
} status;

// Functions that Go calls as they are: name, parameters, arguments.
#define DIRECT_FUNCTIONS(X)                                                                        \
    X(Get_library_version, (char *text, int *length), (text, length))                              \
    X(Init_thread, (int *argc, char ***argv, int want, int *got), (argc, argv, want, got))         \
    X(Initialized, (int *yes), (yes))                                                              \
    X(Finalized, (int *yes), (yes))                                                                \
    X(Query_thread, (int *level), (level))                                                         \
    X(Finalize, (void), ())                                                                        \
    X(Abort, (handle comm, int code), (comm, code))                                                \
    X(Error_class, (int code, int *class), (code, class))                                          \
    X(Error_string, (int code, char *text, int *length), (code, text, length))                     \
    X(Send, (char *buffer, int count, handle type, int dest, int tag, handle comm),                \
      (buffer, count, type, dest, tag, comm))                                                      \
    X(Request_free, (handle *request), (request))                                                  \
    X(Cancel, (handle *request), (request))                                                        \
    X(Comm_rank, (handle comm, int *rank), (comm, rank))                                           \
    X(Comm_size, (handle comm, int *size), (comm, size))                                           \
    X(Comm_set_errhandler, (handle comm, handle handler), (comm, handler))                         \
    X(Comm_get_errhandler, (handle comm, handle *handler), (comm, handler))                        \
    X(Errhandler_free, (handle *handler), (handler))                                               \
    X(Comm_test_inter, (handle comm, int *yes), (comm, yes))                                       \
    X(Comm_create, (handle comm, handle group, handle *made), (comm, group, made))                 \
    X(Comm_create_group, (handle comm, handle group, int tag, handle *made),                       \
      (comm, group, tag, made))                                                                    \
    X(Comm_get_attr, (handle comm, int key, int **value, int *found), (comm, key, value, found))   \
    X(Comm_dup, (handle comm, handle *made), (comm, made))                                         \
    X(Comm_split, (handle comm, int color, int key, handle *made), (comm, color, key, made))       \
    X(Comm_split_type, (handle comm, int type, int key, handle info, handle *made),                \
      (comm, type, key, info, made))                                                               \
    X(Comm_free, (handle *comm), (comm))                                                           \
    X(Comm_group, (handle comm, handle *group), (comm, group))                                     \
    X(Group_translate_ranks, (handle from, int n, int *ranks, handle to, int *translated),         \
      (from, n, ranks, to, translated))                                                            \
    X(Group_incl, (handle group, int n, int *ranks, handle *made), (group, n, ranks, made))        \
    X(Group_free, (handle *group), (group))                                                        \
    X(Cart_create, (handle comm, int n, int *dims, int *periodic, int reorder, handle *made),      \
      (comm, n, dims, periodic, reorder, made))                                                    \
    X(Cart_sub, (handle comm, int *keep, handle *made), (comm, keep, made))                        \
    X(Dims_create, (int ranks, int n, int *dims), (ranks, n, dims))                                \
    X(Type_size, (handle type, int *bytes), (type, bytes))                                         \
    X(Type_get_extent, (handle type, int64_t *lower, int64_t *bytes), (type, lower, bytes))        \
    X(Type_create_struct, (int n, int *counts, int64_t *offsets, void *types, handle *made),       \
      (n, counts, offsets, types, made))                                                           \
    X(Type_create_resized, (handle type, int64_t lower, int64_t bytes, handle *made),              \
      (type, lower, bytes, made))                                                                  \
    X(Type_contiguous, (int count, handle type, handle *made), (count, type, made))                \
    X(Type_create_hvector, (int count, int length, int64_t stride, handle type, handle *made),     \
      (count, length, stride, type, made))                                                         \
    X(Type_create_hindexed, (int n, int *counts, int64_t *offsets, handle type, handle *made),     \
      (n, counts, offsets, type, made))                                                            \
    X(Type_commit, (handle *type), (type))                                                         \
    X(Type_free, (handle *type), (type))                                                           \
    X(Info_create, (handle *made), (made))                                                         \
    X(Info_set, (handle info, char *key, char *value), (info, key, value))                         \
    X(Info_get_nkeys, (handle info, int *n), (info, n))                                            \
    X(Info_get_nthkey, (handle info, int n, char *key), (info, n, key))                            \
    X(Info_get, (handle info, char *key, int room, char *value, int *found),                       \
      (info, key, room, value, found))                                                             \
    X(Info_free, (handle *info), (info))                                                           \
    X(File_open, (handle comm, char *name, int mode, handle info, handle *made),                   \
      (comm, name, mode, info, made))                                                              \
    X(File_get_info, (handle file, handle *info), (file, info))                                    \
    X(File_get_size, (handle file, int64_t *bytes), (file, bytes))                                 \
    X(File_set_size, (handle file, int64_t bytes), (file, bytes))                                  \
    X(File_set_view, (handle file, int64_t start, handle element, handle type, char *format,       \
      handle info), (file, start, element, type, format, info))                                    \
    X(File_sync, (handle file), (file))                                                            \
    X(File_close, (handle *file), (file))                                                          \
    X(Win_allocate, (int64_t bytes, int unit, handle info, handle comm, char **base, handle *made),\
      (bytes, unit, info, comm, base, made))                                                       \
    X(Win_fence, (int assertion, handle win), (assertion, win))                                    \
    X(Win_lock, (int kind, int rank, int assertion, handle win), (kind, rank, assertion, win))     \
    X(Win_unlock, (int rank, handle win), (rank, win))                                             \
    X(Win_flush, (int rank, handle win), (rank, win))                                              \
    X(Win_flush_all, (handle win), (win))                                                          \
    X(Win_allocate_shared, (int64_t bytes, int unit, handle info, handle comm, char **base,        \
      handle *made), (bytes, unit, info, comm, base, made))                                        \
    X(Win_shared_query, (handle win, int rank, int64_t *bytes, int *unit, char **base),            \
      (win, rank, bytes, unit, base))                                                              \
    X(Win_set_errhandler, (handle win, handle handler), (win, handler))                            \
    X(Win_get_name, (handle win, char *name, int *length), (win, name, length))                    \
    X(Win_lock_all, (int assertion, handle win), (assertion, win))                                 \
    X(Win_unlock_all, (handle win), (win))                                                         \
    X(Win_sync, (handle win), (win))                                                               \
    X(Win_free, (handle *win), (win))

// Functions that only the C side calls: name, parameters.
#define INNER_FUNCTIONS(X)                                                                         \
    X(Isend, char *, int, handle, int, int, handle, handle *)                                      \
    X(Issend, char *, int, handle, int, int, handle, handle *)                                     \
    X(Irecv, char *, int, handle, int, int, handle, handle *)                                      \
    X(Imrecv, char *, int, handle, handle *, handle *)                                             \
    X(Send_init, char *, int, handle, int, int, handle, handle *)                                  \
    X(Recv_init, char *, int, handle, int, int, handle, handle *)                                  \
    X(Startall, int, void *)                                                                       \
    X(Put, char *, int, handle, int, int64_t, int, handle, handle)                                 \
    X(Get, char *, int, handle, int, int64_t, int, handle, handle)                                 \
    X(Accumulate, char *, int, handle, int, int64_t, int, handle, handle, handle)                  \
    X(Get_accumulate, char *, int, handle, char *, int, handle, int, int64_t, int, handle, handle, \
      handle)                                                                                      \
    X(Fetch_and_op, char *, char *, handle, int, int64_t, handle, handle)                          \
    X(Compare_and_swap, char *, char *, char *, handle, int, int64_t, handle)                      \
    X(File_read_at, handle, int64_t, char *, int, handle, status *)                                \
    X(File_read_at_all, handle, int64_t, char *, int, handle, status *)                            \
    X(File_write_at, handle, int64_t, char *, int, handle, status *)                               \
    X(File_write_at_all, handle, int64_t, char *, int, handle, status *)                           \
    X(Dist_graph_create_adjacent, handle, int, int *, int *, int, int *, int *, handle, int,       \
      handle *)                                                                                    \
    X(Iprobe, int, int, handle, int *, status *)                                                   \
    X(Improbe, int, int, handle, int *, handle *, status *)                                        \
    X(Test, handle *, int *, status *)                                                             \
    X(Testsome, int, void *, int *, int *, void *)                                                 \
    X(Test_cancelled, const void *, int *)                                                         \
    X(Get_count, const void *, handle, int *)                                                      \
    X(Get_elements_x, const void *, handle, int64_t *)                                             \
    X(Comm_create_errhandler, void (*)(void *, int *, ...), handle *)                              \
    X(Op_create, void (*)(void *, void *, int *, void *), int, handle *)

// Functions that are newer than MPI 3.1, and are NULL where the library lacks them: name, parameters.
#define OPTIONAL_FUNCTIONS(X)                                                                      \
    X(Abi_get_version, int *, int *)                                                               \
    LARGE(X, Gatherv, Igatherv, ONE_SHARE, SHARES, int, handle)                                    \
    LARGE(X, Scatterv, Iscatterv, SHARES, ONE_SHARE, int, handle)                                  \
    LARGE(X, Allgatherv, Iallgatherv, ONE_SHARE, SHARES, handle)                                   \
    LARGE(X, Alltoallv, Ialltoallv, SHARES, SHARES, handle)                                        \
    LARGE(X, Neighbor_allgatherv, Ineighbor_allgatherv, ONE_SHARE, SHARES, handle)                 \
    LARGE(X, Neighbor_alltoallv, Ineighbor_alltoallv, SHARES, SHARES, handle)

// MPI 4's forms of a collective that count in 64 bits, and the parameters for a buffer of theirs.
#define LARGE(X, name, nonblocking, ...) X(name##_c, __VA_ARGS__) X(nonblocking##_c, __VA_ARGS__, handle *)
#define ONE_SHARE char *, int64_t, handle
#define SHARES char *, int64_t *, int64_t *, handle

// Collectives: name, the nonblocking form's name, and the parameters that they share.
#define COLLECTIVE_FUNCTIONS(X)                                                                    \
    X(Barrier, Ibarrier, handle)                                                                   \
    X(Bcast, Ibcast, char *, int, handle, int, handle)                                             \
    X(Gather, Igather, char *, int, handle, char *, int, handle, int, handle)                      \
    X(Gatherv, Igatherv, char *, int, handle, char *, int *, int *, handle, int, handle)           \
    X(Scatter, Iscatter, char *, int, handle, char *, int, handle, int, handle)                    \
    X(Scatterv, Iscatterv, char *, int *, int *, handle, char *, int, handle, int, handle)         \
    X(Allgather, Iallgather, char *, int, handle, char *, int, handle, handle)                     \
    X(Allgatherv, Iallgatherv, char *, int, handle, char *, int *, int *, handle, handle)          \
    X(Alltoall, Ialltoall, char *, int, handle, char *, int, handle, handle)                       \
    X(Alltoallv, Ialltoallv, char *, int *, int *, handle, char *, int *, int *, handle, handle)   \
    X(Neighbor_allgather, Ineighbor_allgather, char *, int, handle, char *, int, handle, handle)   \
    X(Neighbor_allgatherv, Ineighbor_allgatherv, char *, int, handle, char *, int *, int *,        \
      handle, handle)                                                                              \
    X(Neighbor_alltoall, Ineighbor_alltoall, char *, int, handle, char *, int, handle, handle)     \
    X(Neighbor_alltoallv, Ineighbor_alltoallv, char *, int *, int *, handle, char *, int *, int *, \
      handle, handle)                                                                              \
    X(Reduce, Ireduce, char *, char *, int, handle, handle, int, handle)                           \
    X(Allreduce, Iallreduce, char *, char *, int, handle, handle, handle)                          \
    X(Reduce_scatter, Ireduce_scatter, char *, char *, int *, handle, handle, handle)              \
    X(Reduce_scatter_block, Ireduce_scatter_block, char *, char *, int, handle, handle, handle)    \
    X(Scan, Iscan, char *, char *, int, handle, handle, handle)                                    \
    X(Exscan, Iexscan, char *, char *, int, handle, handle, handle)

struct functions {
#define X(name, parameters, arguments) int(*name) parameters;
    DIRECT_FUNCTIONS(X)
#undef X
#define X(name, ...) int (*name)(__VA_ARGS__);
    INNER_FUNCTIONS(X)
    OPTIONAL_FUNCTIONS(X)
#undef X
#define X(name, nonblocking, ...)                                                                  \
    int (*name)(__VA_ARGS__);                                                                      \
    int (*nonblocking)(__VA_ARGS__, handle *);
    COLLECTIVE_FUNCTIONS(X)
#undef X
};

extern struct functions mr_mpi;

// mr_calling tells errhandler.c that this thread is in a call of ours. Every
// function that Go calls, and that calls MPI, starts with CALLING.
extern __thread bool mr_calling __attribute__((tls_model("initial-exec")));

static inline void mr_called(const bool *before) { mr_calling = *before; }
#define CALLING                                                                                    \
    const bool calling_before __attribute__((cleanup(mr_called))) = mr_calling;                    \
    mr_calling = true

// cgo cannot call through a pointer.
#define X(name, parameters, arguments)                                                             \
    static inline int mr_##name parameters {                                                       \
        CALLING;                                                                                   \
        return mr_mpi.name arguments;                                                              \
    }
DIRECT_FUNCTIONS(X)
#undef X

#endif
