// A PMPI library that makes MPI fail on messages of certain lengths. A message
// has a fault if its bytes, in units of 100,000 and rounded down, are that fault's number.
#include <mpi.h>
#include <string.h>

enum fault { RECEIVE_FAILS_LATE = 1, RECEIVE_FAILS_AT_START, PROBE_FAILS, SEND_FAILS };

static int has(int bytes, enum fault fault) { return bytes / 100000 == (int)fault; }

// The receive that is to fail late.
static struct {
    int pending;
    MPI_Request request;
    char *buffer;
    int bytes;
} doomed;

int MPI_Isend(const void *buffer, int count, MPI_Datatype type, int dest, int tag, MPI_Comm comm,
              MPI_Request *request) {
    if (has(count, SEND_FAILS)) return MPI_ERR_OTHER;
    return PMPI_Isend(buffer, count, type, dest, tag, comm, request);
}

// MPI_Improbe fails once, and leaves the message for the next probe.
int MPI_Improbe(int source, int tag, MPI_Comm comm, int *found, MPI_Message *message, MPI_Status *status) {
    static int failed;
    MPI_Status next;
    int bytes, code = PMPI_Iprobe(source, tag, comm, found, &next);
    if (code || !*found) return code;
    PMPI_Get_count(&next, MPI_BYTE, &bytes);
    if (has(bytes, PROBE_FAILS) && !failed++) return MPI_ERR_OTHER;
    return PMPI_Improbe(source, tag, comm, found, message, status);
}

int MPI_Imrecv(void *buffer, int count, MPI_Datatype type, MPI_Message *message, MPI_Request *request) {
    if (has(count, RECEIVE_FAILS_AT_START)) {
        PMPI_Mrecv(buffer, count, type, message, MPI_STATUS_IGNORE); // so that the sender can finish
        memset((char *)buffer + count / 2, 0, count / 2);
        return MPI_ERR_OTHER;
    }
    int code = PMPI_Imrecv(buffer, count, type, message, request);
    if (has(count, RECEIVE_FAILS_LATE)) {
        doomed.pending = 1;
        doomed.request = *request;
        doomed.buffer = buffer;
        doomed.bytes = count;
    }
    return code;
}

// MPI_Test leaves the doomed receive to MPI_Testsome.
int MPI_Test(MPI_Request *request, int *done, MPI_Status *status) {
    if (!doomed.pending || *request != doomed.request) return PMPI_Test(request, done, status);
    *done = 0;
    return MPI_SUCCESS;
}

// MPI_Testsome ends the doomed receive with an error, and with half of its bytes.
int MPI_Testsome(int n, MPI_Request requests[], int *done, int indices[], MPI_Status statuses[]) {
    for (int i = 0; doomed.pending && i < n; i++) {
        if (requests[i] != doomed.request) continue;
        doomed.pending = 0;
        PMPI_Wait(&requests[i], &statuses[0]);
        memset(doomed.buffer + doomed.bytes / 2, 0, doomed.bytes / 2);
        statuses[0].MPI_ERROR = MPI_ERR_OTHER;
        indices[0] = i;
        *done = 1;
        return MPI_ERR_IN_STATUS;
    }
    return PMPI_Testsome(n, requests, done, indices, statuses);
}
