// A C rank that makes the calls of guest/main.go's mixed.
#include <assert.h>
#include <mpi.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { POINTS = 3 * 100001, SUMS = 1 << 15, MOST_RANKS = 16, LARGE = 1 << 16 };
static double points[POINTS], mine[LARGE], got[LARGE];
static int32_t sums[SUMS];

static MPI_Comm world;
static int me, size, before, after;

static void expect_field_of(int rank) {
    for (int i = 0; i < LARGE; i++) assert(got[i] == rank * LARGE + i);
    memset(got, 0, sizeof got);
}

static MPI_Datatype strided(int count, int stride) {
    MPI_Datatype type;
    MPI_Type_vector(count, 1, stride, MPI_DOUBLE, &type);
    MPI_Type_commit(&type);
    return type;
}

static void large_messages(void) {
    MPI_Sendrecv(mine, LARGE, MPI_DOUBLE, after, 1, got, LARGE, MPI_DOUBLE, before, 1, world, MPI_STATUS_IGNORE);
    expect_field_of(before);

    MPI_Datatype half = strided(LARGE / 2, 2);
    MPI_Sendrecv(mine, 1, half, after, 2, got + 1, 1, half, before, 2, world, MPI_STATUS_IGNORE);
    assert(got[LARGE - 2] == 0 && got[LARGE - 1] == before * LARGE + LARGE - 2);
    MPI_Type_free(&half);

    MPI_Sendrecv(mine, LARGE, MPI_DOUBLE, after, 3, got, LARGE, MPI_DOUBLE, before, 3, world, MPI_STATUS_IGNORE);
    expect_field_of(before);
}

static void window(void) {
    MPI_Win w;
    double *memory, half = 0.5;
    MPI_Win_allocate(sizeof mine, sizeof *memory, MPI_INFO_NULL, world, &memory, &w);
    MPI_Win_fence(0, w);
    MPI_Put(mine, LARGE, MPI_DOUBLE, after, 0, LARGE, MPI_DOUBLE, w);
    MPI_Win_fence(0, w);
    MPI_Accumulate(&half, 1, MPI_DOUBLE, me, 0, 1, MPI_DOUBLE, MPI_SUM, w);
    MPI_Win_fence(0, w);
    MPI_Get(got, LARGE, MPI_DOUBLE, after, 0, LARGE, MPI_DOUBLE, w);
    MPI_Win_fence(0, w);
    got[0] -= half;
    expect_field_of(me);
    MPI_Win_free(&w);
}

static void file(void) {
    MPI_File f;
    MPI_Datatype column = strided(LARGE, size);
    MPI_File_open(world, getenv("SHARED_FILE"), MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &f);
    MPI_File_set_view(f, me * sizeof(double), MPI_DOUBLE, column, "native", MPI_INFO_NULL);
    MPI_File_write_at_all(f, 0, mine, LARGE, MPI_DOUBLE, MPI_STATUS_IGNORE);
    MPI_File_sync(f);
    MPI_Barrier(world);
    MPI_File_sync(f);
    MPI_File_set_view(f, after * sizeof(double), MPI_DOUBLE, column, "native", MPI_INFO_NULL);
    MPI_File_read_at_all(f, 0, got, LARGE, MPI_DOUBLE, MPI_STATUS_IGNORE);
    expect_field_of(after);
    MPI_File_close(&f);
    MPI_Type_free(&column);
}

int main(void) {
    MPI_Comm copy, grid, row, others;
    MPI_Init(NULL, NULL);
    world = MPI_COMM_WORLD;
    MPI_Comm_rank(world, &me);
    MPI_Comm_size(world, &size);
    before = (me + size - 1) % size;
    after = (me + 1) % size;

    double token = me;
    MPI_Sendrecv_replace(&token, 1, MPI_DOUBLE, after, 7, before, 7, world, MPI_STATUS_IGNORE);
    assert(token == before);

    for (int i = 0; i < LARGE; i++) mine[i] = me * LARGE + i;
    large_messages();
    window();
    file();

    points[POINTS - 1] = me + 1;
    MPI_Bcast(points, POINTS, MPI_DOUBLE, 0, world);
    assert(points[POINTS - 1] == 1);

    MPI_Request request;
    sums[0] = me;
    MPI_Allreduce(MPI_IN_PLACE, sums, SUMS, MPI_INT32_T, MPI_SUM, world);
    MPI_Iallreduce(MPI_IN_PLACE, sums, SUMS, MPI_INT32_T, MPI_MAX, world, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    assert(sums[0] == size * (size - 1) / 2);

    int64_t blocks[MOST_RANKS], own = me;
    int counts[MOST_RANKS], offsets[MOST_RANKS];
    for (int rank = 0; rank < size; rank++) blocks[rank] = me * size + rank, counts[rank] = 1, offsets[rank] = rank;
    MPI_Alltoall(MPI_IN_PLACE, 1, MPI_INT64_T, blocks, 1, MPI_INT64_T, world);
    assert(blocks[size - 1] == (size - 1) * size + me);
    MPI_Allgatherv(&own, 1, MPI_INT64_T, blocks, counts, offsets, MPI_INT64_T, world);
    assert(blocks[size - 1] == size - 1);

    MPI_Group all;
    MPI_Comm_group(world, &all);
    MPI_Comm_create(world, all, &copy);
    MPI_Cart_create(world, 2, (int[]){1, size}, (int[]){0, 0}, 0, &grid);
    MPI_Cart_sub(grid, (int[]){0, 1}, &row);
    MPI_Comm_split(world, 1, me, &others);
    MPI_Barrier(world);
    puts("the peer is done");
    fflush(stdout);
    MPI_Finalize();
}
