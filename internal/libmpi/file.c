// The calls on a file that move its data, of any length.
#include "file.h"

struct file_outcome mr_access_file(handle file, enum guarding how, bool writes, bool collective, int64_t offset,
                                   char *buffer, struct run run) {
    CALLING;
    int n;
    handle type;
    struct file_outcome out = {.code = mr_span(run.count, run.type, &n, &type)};
    if (out.code) return out;
    status state = {0};
    mr_begin_file_guard(how);
    if (writes) {
        out.code = (collective ? mr_mpi.File_write_at_all : mr_mpi.File_write_at)(file, offset, buffer, n, type, &state);
    } else {
        out.code = (collective ? mr_mpi.File_read_at_all : mr_mpi.File_read_at)(file, offset, buffer, n, type, &state);
    }
    out.failure = mr_end_file_guard();
    if (!out.code) out.code = mr_mpi.Get_elements_x(&state, mr_abi.byte, &out.bytes);
    if (type != run.type) mr_mpi.Type_free(&type);
    return out;
}

struct file_outcome mr_close_file(handle file, enum guarding how) {
    mr_begin_file_guard(how);
    int code = mr_File_close(&file);
    return (struct file_outcome){.code = code, .failure = mr_end_file_guard()};
}
