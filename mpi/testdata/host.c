// A C library that shares a process with Go, and checks no result, as is usual.
#include <mpi.h>
#include <stdint.h>
#include <stdio.h>

static MPI_Comm made = MPI_COMM_NULL;
static int level;

intptr_t start(void) { return MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &level); }
intptr_t start_funneled(void) { return MPI_Init_thread(NULL, NULL, MPI_THREAD_FUNNELED, &level); }
intptr_t world(void) { return (intptr_t)MPI_COMM_WORLD; }
intptr_t null(void) { return (intptr_t)MPI_COMM_NULL; }
intptr_t bad_call(void) { return MPI_Send(&level, 1, MPI_INT, 99, 0, MPI_COMM_WORLD); }

intptr_t reversed(void) {
    int rank;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_split(MPI_COMM_WORLD, 0, -rank, &made);
    return (intptr_t)made;
}

intptr_t finish(void) {
    if (made != MPI_COMM_NULL) {
        MPI_Barrier(made);
        MPI_Comm_free(&made);
    }
    MPI_Finalize();
    puts("C finalized");
    return fflush(stdout);
}
