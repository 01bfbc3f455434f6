// The MPI calls of the floor. Rank 0 sends to rank 1, and MPI's errors are fatal.
#include <mpi.h>
#include <stdlib.h>

enum { WINDOW = 64, WINDOW_TAG = 0, REPLY_TAG = 1 };

static MPI_Request requests[WINDOW];
static MPI_Status statuses[WINDOW];

// start_mpi returns this rank, or -1 unless there are two that may use threads.
static inline int start_mpi(void) {
    int level, rank, ranks;
    MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &level);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    return level == MPI_THREAD_MULTIPLE && ranks == 2 ? rank : -1;
}

static inline void start_message(int rank, void *buffer, int bytes, int slot) {
    if (rank == 0) {
        MPI_Isend(buffer, bytes, MPI_BYTE, 1, WINDOW_TAG, MPI_COMM_WORLD, &requests[slot]);
    } else {
        MPI_Irecv(buffer, bytes, MPI_BYTE, 0, WINDOW_TAG, MPI_COMM_WORLD, &requests[slot]);
    }
}

// finish_window waits for every slot, and then for the receiver's reply.
static inline void finish_window(int rank) {
    char reply[4] = {0};
    MPI_Waitall(WINDOW, requests, statuses);
    if (rank == 0) {
        MPI_Recv(reply, sizeof reply, MPI_BYTE, 1, REPLY_TAG, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    } else {
        MPI_Send(reply, sizeof reply, MPI_BYTE, 0, REPLY_TAG, MPI_COMM_WORLD);
    }
}
