// Rank 1 of the three in datatype_test.go, which describes its structs to MPI as any C program would.
#include <assert.h>
#include <mpi.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

struct loc {
    double value;
    int index;
};

struct bond {
    float length;
    int16_t order;
};

struct atom {
    int8_t kind;
    double mass;
    struct bond bonds[2];
    bool fixed;
};

enum { RANKS = 3, MOST = 20000, ECHO = 0, STOP = 1 };
static struct atom atoms[RANKS * MOST], mine[RANKS * MOST];

static MPI_Datatype struct_type(int n, int *counts, MPI_Aint *offsets, MPI_Datatype *types, size_t size) {
    MPI_Datatype tight, type;
    MPI_Type_create_struct(n, counts, offsets, types, &tight);
    MPI_Type_create_resized(tight, 0, size, &type);
    MPI_Type_free(&tight);
    MPI_Type_commit(&type);
    return type;
}

static void fill(struct atom *to, int first, int n) {
    for (int i = first; i < first + n; i++) {
        *to++ = (struct atom){i % 100, i + 0.5, {{i, i % 7}, {-i, i % 11}}, i % 2};
    }
}

static void check(const struct atom *a, int first, int n) {
    for (int i = first; i < first + n; i++, a++) {
        assert(a->kind == i % 100 && a->mass == i + 0.5 && a->fixed == i % 2);
        assert(a->bonds[0].length == i && a->bonds[0].order == i % 7);
        assert(a->bonds[1].length == -i && a->bonds[1].order == i % 11);
    }
}

static void heavier(void *in, void *inout, int *n, MPI_Datatype *type) {
    (void)type;
    struct atom *a = in, *b = inout;
    for (int i = 0; i < *n; i++) {
        if (a[i].mass > b[i].mass) fill(&b[i], (int)a[i].mass, 1);
    }
}

int main(void) {
    MPI_Comm world = MPI_COMM_WORLD;
    MPI_Init(NULL, NULL);
    MPI_Datatype bond = struct_type(2, (int[]){1, 1}, (MPI_Aint[]){0, offsetof(struct bond, order)},
                                    (MPI_Datatype[]){MPI_FLOAT, MPI_INT16_T}, sizeof(struct bond));
    MPI_Aint offsets[] = {0, offsetof(struct atom, mass), offsetof(struct atom, bonds), offsetof(struct atom, fixed)};
    MPI_Datatype atom = struct_type(4, (int[]){1, 1, 2, 1}, offsets,
                                    (MPI_Datatype[]){MPI_INT8_T, MPI_DOUBLE, bond, MPI_C_BOOL}, sizeof(struct atom));
    MPI_Op op;
    MPI_Op_create(heavier, true, &op);

    for (int round = 0; round < 2; round++) { // a slice, and then a value
        struct loc locs[RANKS];
        MPI_Allgather(&(struct loc){1.5, 1}, 1, MPI_DOUBLE_INT, locs, 1, MPI_DOUBLE_INT, world);
        for (int rank = 0; rank < RANKS; rank++) assert(locs[rank].value == rank + 0.5 && locs[rank].index == rank);
    }

    for (int n = 2; n <= MOST; n *= 100) {
        MPI_Bcast(atoms, n, atom, 0, world);
        check(atoms, 0, n);
        fill(mine, n, n);
        MPI_Allgatherv(mine, n, atom, atoms, (int[]){n, n, n}, (int[]){0, n, 2 * n}, atom, world);
        check(atoms, 0, RANKS * n);
        MPI_Scatter(NULL, 0, atom, atoms, n, atom, 2, world);
        check(atoms, n, n);
        MPI_Allreduce(mine, atoms, n, atom, op, world);
        check(atoms, 2 * n, n);
        MPI_Gather(mine, n, atom, NULL, 0, atom, 0, world);
    }
    MPI_Comm none;
    MPI_Comm_split(world, MPI_UNDEFINED, 0, &none);

    for (;;) {
        MPI_Status status;
        int n;
        MPI_Recv(atoms, MOST, atom, 0, MPI_ANY_TAG, world, &status);
        if (status.MPI_TAG == STOP) break;
        MPI_Get_count(&status, atom, &n);
        check(atoms, 0, n);
        MPI_Send(atoms, n, atom, 0, ECHO, world);
    }
    MPI_Op_free(&op);
    MPI_Type_free(&atom);
    MPI_Type_free(&bond);
    MPI_Finalize();
}
