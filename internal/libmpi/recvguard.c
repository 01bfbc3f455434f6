// Open MPI 4 and 5 copy a large message between two processes of a host with
// process_vm_readv, and copy all of it, however short the receiver's buffer is.
// They report the truncation only afterwards. Turning that path off would halve
// their speed, so this definition takes the place of libc's, and stops the copy at
// the end of the buffer. Any other use passes through unchanged.
#define _GNU_SOURCE
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include "shim.h"

struct guard mr_guards[GUARDS];
int32_t mr_guards_used;

#define LOAD(word) __atomic_load_n(&(word), __ATOMIC_ACQUIRE)

// room returns the bytes from an address to the farthest end of a guarded buffer that holds it, or zero.
static size_t room(uintptr_t address) {
    size_t most = 0;
    for (int i = 0, n = LOAD(mr_guards_used); i < n; i++) {
        uintptr_t start = LOAD(mr_guards[i].start), end = LOAD(mr_guards[i].end);
        bool around = start && start <= address && address < end;
        if (around && end - address > most && start == LOAD(mr_guards[i].start)) most = end - address;
    }
    return most;
}

ssize_t process_vm_readv(pid_t pid, const struct iovec *local, unsigned long locals,
                         const struct iovec *remote, unsigned long remotes, unsigned long flags) {
    size_t fits = locals == 1 ? room((uintptr_t)local->iov_base) : 0;
    if (!fits || fits >= local->iov_len) {
        return syscall(SYS_process_vm_readv, pid, local, locals, remote, remotes, flags);
    }
    // Claiming the whole length keeps MPI from trying again with the rest.
    struct iovec part = {local->iov_base, fits};
    ssize_t copied = syscall(SYS_process_vm_readv, pid, &part, 1, remote, remotes, flags);
    return copied == (ssize_t)fits ? (ssize_t)local->iov_len : copied;
}
