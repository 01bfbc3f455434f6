// Rank 0 of three, which makes the calls of fileBesideC.
#include <assert.h>
#include <mpi.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

enum { SIDE = 100, OWN_COLUMNS = 20 };

static MPI_File open_on(const char *disk) {
    char name[4096];
    snprintf(name, sizeof name, "%s/file", getenv(disk));
    MPI_Info hints;
    MPI_Info_create(&hints);
    MPI_Info_set(hints, "cb_buffer_size", "131072");
    MPI_File file;
    MPI_File_open(MPI_COMM_WORLD, name, MPI_MODE_CREATE | MPI_MODE_RDWR, hints, &file);
    MPI_Info_free(&hints);
    return file;
}

static void view_columns(MPI_File file, int first, int n) {
    MPI_Datatype columns;
    MPI_Type_vector(SIDE, n, SIDE, MPI_INT64_T, &columns);
    MPI_Type_commit(&columns);
    MPI_File_set_view(file, first * sizeof(int64_t), MPI_INT64_T, columns, "native", MPI_INFO_NULL);
    MPI_Type_free(&columns);
}

static void write_and_read(const char *disk) {
    int64_t values[SIDE * OWN_COLUMNS];
    for (int i = 0; i < SIDE * OWN_COLUMNS; i++) values[i] = i / OWN_COLUMNS * SIDE + i % OWN_COLUMNS;
    MPI_File file = open_on(disk);
    view_columns(file, 0, OWN_COLUMNS);
    MPI_File_write_at_all(file, 0, values, SIDE * OWN_COLUMNS, MPI_INT64_T, MPI_STATUS_IGNORE);
    MPI_File_sync(file);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_File_sync(file);
    view_columns(file, 30, 1);
    MPI_File_read_at_all(file, 0, values, SIDE, MPI_INT64_T, MPI_STATUS_IGNORE);
    for (int row = 0; row < SIDE; row++) assert(values[row] == row * SIDE + 30);
    MPI_File_close(&file);
}

int main(void) {
#ifndef OPEN_MPI // MPICH 5, in either ABI, chooses its collectives by the thread level, so all ranks must have the same
    MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &(int){0});
#else
    MPI_Init(NULL, NULL);
#endif
    MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_ARE_FATAL);
    write_and_read("DISK_WITHOUT_FALLOCATE");
    write_and_read("SMALL_DISK");

    // The others write more than the disk holds.
    MPI_File file = open_on("SMALL_DISK");
    view_columns(file, 0, 1);
    MPI_File_write_at_all(file, 0, NULL, 0, MPI_INT64_T, MPI_STATUS_IGNORE);
    MPI_File_close(&file);
    MPI_Finalize();
}
