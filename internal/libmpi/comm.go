package libmpi

// #include "shim.h"
import "C"

// Place returns this process's rank in a communicator, and the number of ranks.
func Place(comm Handle) (rank, size int, err error) {
	var r, n C.int
	err = nonblockingCall(func() C.int {
		if code := C.mr_Comm_rank(C.handle(comm), &r); code != 0 {
			return code
		}
		return C.mr_Comm_size(C.handle(comm), &n)
	})
	return int(r), int(n), err
}

// MaxTag returns the largest tag.
func MaxTag() (int, error) {
	var value *C.int
	var found C.int
	err := nonblockingCall(func() C.int { return C.mr_Comm_get_attr(C.handle(World), C.int(tagUB), &value, &found) }) //nolint:gocritic // it objects to code that cgo generates
	if err != nil {
		return 0, err
	}
	return int(*value), nil
}

// HandleOf cuts a handle that has passed through a uintptr down to the ABI's width.
func HandleOf(handle uintptr) Handle {
	if handleBytes == 4 {
		return Handle(uint32(handle))
	}
	return Handle(handle)
}

// IsInter is MPI_Comm_test_inter.
func IsInter(comm Handle) (bool, error) {
	var yes C.int
	err := nonblockingCall(func() C.int { return C.mr_Comm_test_inter(C.handle(comm), &yes) })
	return yes != 0, err
}

// AllInWorld returns the rank in World of each of a communicator's ranks.
func AllInWorld(comm Handle, size int) ([]int32, error) {
	ranks := make([]int32, size)
	for i := range ranks {
		ranks[i] = int32(i)
	}
	return InWorld(comm, ranks)
}

// InWorld translates ranks of a communicator into ranks of World.
func InWorld(comm Handle, ranks []int32) ([]int32, error) {
	translated := make([]int32, len(ranks))
	return translated, nonblockingCall(func() C.int {
		var groups [2]C.handle
		for i, of := range []Handle{comm, World} {
			if code := C.mr_Comm_group(C.handle(of), &groups[i]); code != 0 {
				return code
			}
			defer C.mr_Group_free(&groups[i])
		}
		return C.mr_Group_translate_ranks(groups[0], C.int(len(ranks)), ints(ranks), groups[1], ints(translated))
	})
}

// create returns the communicator that call makes, or zero if this rank is not in it.
func create(call func(made *C.handle) C.int) (Handle, error) {
	var made C.handle
	if err := blockingCall(func() C.int { return call(&made) }); err != nil || Handle(made) == CommNull {
		return 0, err
	}
	return Handle(made), nil
}

// Dup is MPI_Comm_dup.
func Dup(comm Handle) (Handle, error) {
	return create(func(made *C.handle) C.int { return C.mr_Comm_dup(C.handle(comm), made) })
}

// Split is MPI_Comm_split. It returns zero for the color Undefined.
func Split(comm Handle, color, key int) (Handle, error) {
	return create(func(made *C.handle) C.int {
		return C.mr_Comm_split(C.handle(comm), C.int(color), C.int(key), made)
	})
}

// SplitShared is MPI_Comm_split_type with MPI_COMM_TYPE_SHARED, keeping the order of ranks.
func SplitShared(comm Handle) (Handle, error) {
	return create(func(made *C.handle) C.int {
		return C.mr_Comm_split_type(C.handle(comm), C.int(typeShared), 0, C.handle(infoNull), made)
	})
}

// Create is MPI_Comm_create, for a group given as ranks of World. It returns zero on ranks outside it.
func Create(comm Handle, members []int32) (Handle, error) {
	return createOf(members, func(group C.handle, made *C.handle) C.int { return C.mr_Comm_create(C.handle(comm), group, made) })
}

// CreateGroup is like Create, for MPI_Comm_create_group.
func CreateGroup(comm Handle, members []int32, tag int) (Handle, error) {
	return createOf(members, func(group C.handle, made *C.handle) C.int {
		return C.mr_Comm_create_group(C.handle(comm), group, C.int(tag), made)
	})
}

func createOf(members []int32, call func(group C.handle, made *C.handle) C.int) (Handle, error) {
	return create(func(made *C.handle) C.int {
		group := C.handle(groupEmpty)
		if len(members) > 0 {
			var world C.handle
			if code := C.mr_Comm_group(C.handle(World), &world); code != 0 {
				return code
			}
			defer C.mr_Group_free(&world)
			group = 0
			if code := C.mr_Group_incl(world, C.int(len(members)), ints(members), &group); code != 0 {
				return code
			}
			defer C.mr_Group_free(&group)
		}
		return call(group, made)
	})
}

// DistGraph is MPI_Dist_graph_create_adjacent, without weights or reordering.
func DistGraph(comm Handle, sources, dests []int32) (Handle, error) {
	return create(func(made *C.handle) C.int {
		return C.mr_dist_graph(C.handle(comm), C.int(len(sources)), ints(sources), C.int(len(dests)), ints(dests), C.handle(infoNull), made)
	})
}

// CartSub is MPI_Cart_sub.
func CartSub(comm Handle, keep []int32) (Handle, error) {
	sub, err := create(func(made *C.handle) C.int { return C.mr_Cart_sub(C.handle(comm), ints(keep), made) })
	if sub == 0 && err == nil {
		return Dup(Self) // MPICH gives a grid of no dimensions only to rank 0, but every rank should have one
	}
	return sub, err
}

// Cart is MPI_Cart_create without reordering. It returns zero on ranks beyond the grid.
func Cart(comm Handle, dims, periodic []int32) (Handle, error) {
	return create(func(made *C.handle) C.int {
		return C.mr_Cart_create(C.handle(comm), C.int(len(dims)), ints(dims), ints(periodic), 0, made)
	})
}

// Dims is MPI_Dims_create.
func Dims(ranks int, dims []int32) error {
	return nonblockingCall(func() C.int { return C.mr_Dims_create(C.int(ranks), C.int(len(dims)), ints(dims)) })
}

// Free is MPI_Comm_free.
func Free(comm Handle) error {
	handle := C.handle(comm)
	return blockingCall(func() C.int { return C.mr_Comm_free(&handle) })
}
