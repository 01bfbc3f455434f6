// MPI's operation that calls Go.
//
// MPI runs an operation on whichever thread is advancing the reduction. That may be
// a thread of its own, or one that is polling for something else. Go has promised that
// those polls never call it back, which is what makes them quick. So such a thread
// relays the operands to a goroutine that waits for them:
//
//     in mr_combining:  call_go ──────────────────────────────▶ mrCombine
//     anywhere else:    call_go ── asked ──▶ mr_await_operands, combine
//                               ◀── done ─── mr_combined
#include <pthread.h>
#include <semaphore.h>

#include "shim.h"

extern void mrCombine(struct operands *); // in combine.go

static __thread bool may_call_go;

static struct {
    pthread_mutex_t turn; // guards operands
    struct operands operands;
    sem_t asked, done;
} relay = {.turn = PTHREAD_MUTEX_INITIALIZER};

static void await(sem_t *semaphore) {
    while (sem_wait(semaphore)) continue; // a signal has interrupted it
}

static void call_go(void *in, void *inout, int *length, void *type) {
    handle datatype = mr_abi.handle_bytes == sizeof(int) ? *(unsigned *)type : *(handle *)type;
    struct operands operands = {in, inout, *length, datatype};
    if (may_call_go) {
        mrCombine(&operands);
        return;
    }
    pthread_mutex_lock(&relay.turn);
    relay.operands = operands;
    sem_post(&relay.asked);
    await(&relay.done);
    pthread_mutex_unlock(&relay.turn);
}

void mr_open_relay(void) {
    sem_init(&relay.asked, 0, 0);
    sem_init(&relay.done, 0, 0);
}

struct operands *mr_await_operands(void) {
    await(&relay.asked);
    return &relay.operands;
}

void mr_combined(void) { sem_post(&relay.done); }

int mr_create_go_op(bool commutative, handle *made) {
    CALLING;
    return mr_mpi.Op_create(call_go, commutative, made);
}

// mr_combining is a blocking mr_collective that may call Go.
int mr_combining(const struct collective *call, char *send, char *recv) {
    may_call_go = true;
    int code = mr_collective(call, send, recv, 0, 0, 0);
    may_call_go = false;
    return code;
}
