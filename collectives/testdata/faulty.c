// A PMPI library that makes MPI fail or lag. A message has a fault if its bytes, in
// units of 100,000 and rounded down, are that fault's number. A call has one if the
// variable FAULTY_CALL names it.
#include <mpi.h>
#include <stdlib.h>
#include <string.h>

enum fault { RECEIVE_FAILS = 1, SEND_FAILS = 4, RECEIVE_LAGS };

static int has(int bytes, enum fault fault) { return bytes / 100000 == (int)fault; }

static int is_faulty(const char *call) {
    const char *named = getenv("FAULTY_CALL");
    return named && !strcmp(named, call);
}

static int fails_once(const char *call) { return is_faulty(call) && !unsetenv("FAULTY_CALL"); }

int MPI_Isend(const void *buffer, int count, MPI_Datatype type, int dest, int tag, MPI_Comm comm,
              MPI_Request *request) {
    if (has(count, SEND_FAILS)) return MPI_ERR_OTHER;
    return PMPI_Isend(buffer, count, type, dest, tag, comm, request);
}

int MPI_Iprobe(int source, int tag, MPI_Comm comm, int *found, MPI_Status *status) {
    if (tag == MPI_ANY_TAG && fails_once("MPI_Iprobe")) return MPI_ERR_OTHER;
    return PMPI_Iprobe(source, tag, comm, found, status);
}

// The channel's receives, which are those with any tag.
enum { MOST = 256 };
static struct receive {
    MPI_Request request;
    char *buffer; // NULL in an unused entry
} receives[MOST];

int MPI_Irecv(void *buffer, int count, MPI_Datatype type, int source, int tag, MPI_Comm comm,
              MPI_Request *request) {
    if (tag == MPI_ANY_TAG && fails_once("MPI_Irecv")) return MPI_ERR_OTHER;
    int code = PMPI_Irecv(buffer, count, type, source, tag, comm, request);
    for (int i = 0; tag == MPI_ANY_TAG && i < MOST; i++) {
        if (receives[i].buffer) continue;
        receives[i] = (struct receive){*request, buffer};
        break;
    }
    return code;
}

static struct receive *find(MPI_Request request) {
    for (int i = 0; i < MOST; i++) {
        if (receives[i].buffer && receives[i].request == request) return &receives[i];
    }
    return NULL;
}

// MPI_Testsome ends a receive that fails with half of its bytes. One that lags it
// doesn't end, for as long as FAULTY_CALL names MPI_Testsome.
int MPI_Testsome(int n, MPI_Request requests[], int *done, int indices[], MPI_Status statuses[]) {
    int code = MPI_SUCCESS;
    *done = 0;
    for (int i = 0; i < n; i++) {
        MPI_Status *status = &statuses[*done];
        int ended = 0, bytes = 0;
        if (requests[i] != MPI_REQUEST_NULL) PMPI_Request_get_status(requests[i], &ended, status);
        if (!ended) continue;
        struct receive *receive = find(requests[i]);
        if (receive) PMPI_Get_count(status, MPI_BYTE, &bytes);
        if (has(bytes, RECEIVE_LAGS) && is_faulty("MPI_Testsome")) continue;
        status->MPI_ERROR = PMPI_Wait(&requests[i], status);
        if (has(bytes, RECEIVE_FAILS)) {
            memset(receive->buffer + bytes / 2, 0, bytes / 2);
            status->MPI_ERROR = MPI_ERR_OTHER;
            code = MPI_ERR_IN_STATUS;
        }
        if (receive) receive->buffer = NULL;
        indices[(*done)++] = i;
    }
    return code;
}
