// A C rank that makes the calls of guest/main.go's mixed.
#include <assert.h>
#include <mpi.h>
#include <stdint.h>
#include <stdio.h>

enum { POINTS = 3 * 100001, SUMS = 1 << 15, MOST_RANKS = 16 };
static double points[POINTS];
static int32_t sums[SUMS];

int main(void) {
    MPI_Comm world = MPI_COMM_WORLD, copy, grid, row, others;
    int me, size;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(world, &me);
    MPI_Comm_size(world, &size);
    int before = (me + size - 1) % size;

    double token = me;
    MPI_Sendrecv_replace(&token, 1, MPI_DOUBLE, (me + 1) % size, 7, before, 7, world, MPI_STATUS_IGNORE);
    assert(token == before);

    points[POINTS - 1] = me + 1;
    MPI_Bcast(points, POINTS, MPI_DOUBLE, 0, world);
    assert(points[POINTS - 1] == 1);

    MPI_Request request;
    sums[0] = me;
    MPI_Allreduce(MPI_IN_PLACE, sums, SUMS, MPI_INT32_T, MPI_SUM, world);
    MPI_Iallreduce(MPI_IN_PLACE, sums, SUMS, MPI_INT32_T, MPI_MAX, world, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    assert(sums[0] == size * (size - 1) / 2);

    int64_t blocks[MOST_RANKS], mine = me;
    int counts[MOST_RANKS], offsets[MOST_RANKS];
    for (int rank = 0; rank < size; rank++) blocks[rank] = me * size + rank, counts[rank] = 1, offsets[rank] = rank;
    MPI_Alltoall(MPI_IN_PLACE, 1, MPI_INT64_T, blocks, 1, MPI_INT64_T, world);
    assert(blocks[size - 1] == (size - 1) * size + me);
    MPI_Allgatherv(&mine, 1, MPI_INT64_T, blocks, counts, offsets, MPI_INT64_T, world);
    assert(blocks[size - 1] == size - 1);

    MPI_Group all;
    MPI_Comm_group(world, &all);
    MPI_Comm_create(world, all, &copy);
    MPI_Cart_create(world, 2, (int[]){1, size}, (int[]){0, 0}, 0, &grid);
    MPI_Cart_sub(grid, (int[]){0, 1}, &row);
    MPI_Comm_split(world, 1, me, &others);
    MPI_Barrier(world);
    MPI_Finalize();
    puts("the peer is done");
}
