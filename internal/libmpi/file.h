#ifndef MILLRACE_FILE_H
#define MILLRACE_FILE_H

#include "shim.h"

// fileguard.c

enum guarding { UNGUARDED, GUARDED, GUARDED_AND_LOCKED }; // the last locks what each write covers

// Between these two, the reads and writes of files that this thread starts are
// guarded. The second returns the errno of the first that failed, or zero.
void mr_begin_file_guard(enum guarding how);
int mr_end_file_guard(void);

// file.c

struct file_outcome {
    int code;      // MPI's
    int failure;   // an errno
    int64_t bytes; // that MPI says it has moved
};

struct file_outcome mr_access_file(handle file, enum guarding how, bool writes, bool collective, int64_t offset,
                                   char *buffer, struct run run);
struct file_outcome mr_close_file(handle file, enum guarding how);

#endif
