package mpi

import (
	"fmt"
	"math"
	"slices"

	"github.com/millrace-hpc/millrace/internal/libmpi"
)

// A Cart is a communicator whose ranks form a grid, in row-major order. Pass
// its Comm to the calls that take one.
//
// A rank beyond the grid has a nil *Cart, whose methods act as those of a nil [Comm] do.
type Cart struct {
	*Comm
	dims     []int
	periodic []bool
}

// DimsCreate returns a grid of exactly that many ranks, as near to a cube as
// can be. dims has an entry for each dimension: its length, or zero to choose it.
func DimsCreate(ranks int, dims ...int) ([]int, error) {
	const call = "DimsCreate"
	fixed, ok := volume(slices.DeleteFunc(slices.Clone(dims), func(n int) bool { return n == 0 }), ranks)
	if !ok || ranks < 1 || ranks > math.MaxInt32 || ranks%fixed != 0 || fixed != ranks && !slices.Contains(dims, 0) {
		return nil, refuse(call, ErrDims, "no grid of the shape %v has %d ranks", dims, ranks)
	}
	if running.Load() == nil {
		return nil, errNotStarted(call)
	}
	if len(dims) == 0 {
		return []int{}, nil
	}
	chosen := convert[int32](dims)
	if err := libmpi.Dims(ranks, chosen); err != nil {
		return nil, during(call, err)
	}
	return convert[int](chosen), nil
}

// volume multiplies lengths, and reports whether all are positive and the product is at most limit.
func volume(dims []int, limit int) (int, bool) {
	product := 1
	for _, n := range dims {
		if n < 1 || n > limit/product {
			return 0, false
		}
		product *= n
	}
	return product, true
}

// CartCreate arranges the ranks in a grid, keeping their numbers. periodic says
// which dimensions wrap around; nil means none. It returns nil to ranks beyond
// the grid; one of no dimensions has rank 0 alone. It is collective.
func (c *Comm) CartCreate(dims []int, periodic []bool) (*Cart, error) {
	const call = "CartCreate"
	if c.isNull() {
		return nil, errNullComm(call)
	}
	if periodic == nil {
		periodic = make([]bool, len(dims))
	}
	if _, ok := volume(dims, c.size); !ok {
		return nil, refuse(call, ErrDims, "%d ranks cannot fill a grid of the shape %v", c.size, dims)
	}
	if len(periodic) != len(dims) {
		return nil, refuse(call, ErrDims, "periodic has %d entries for %d dimensions", len(periodic), len(dims))
	}
	comm, err := c.derive(call, fmt.Sprint("dims ", dims, ", periodic ", periodic), func(h libmpi.Handle) (libmpi.Handle, error) {
		return libmpi.Cart(h, convert[int32](dims), flags(periodic))
	})
	if comm == nil {
		return nil, err
	}
	return newCart(comm, slices.Clone(dims), slices.Clone(periodic))
}

func newCart(comm *Comm, dims []int, periodic []bool) (*Cart, error) {
	c := &Cart{comm, dims, periodic}
	var ranks []int
	twice := false
	for dim := range dims {
		behind, ahead := c.shift(dim, 1)
		ranks = append(ranks, behind, ahead)
		twice = twice || periodic[dim] && dims[dim] <= 2
	}
	comm.neighbors = &neighborhood{sources: ranks, dests: ranks}
	if twice && comm.session.supervised() {
		if err := comm.learnArrivals(); err != nil {
			return nil, err
		}
	}
	return c, nil
}

// flags converts to C's booleans. The array is never nil, which Open MPI refuses even with no dimensions.
func flags(bools []bool) []int32 {
	converted := make([]int32, len(bools), len(bools)+1)
	for i, b := range bools {
		if b {
			converted[i] = 1
		}
	}
	return converted
}

// orEmpty returns a grid with no ranks in place of nil.
func (c *Cart) orEmpty() *Cart {
	if c == nil || c.Comm == nil {
		return new(Cart)
	}
	return c
}

// Dims returns the length of each dimension.
func (c *Cart) Dims() []int { return slices.Clone(c.orEmpty().dims) }

// Periodic returns whether each dimension wraps around.
func (c *Cart) Periodic() []bool { return slices.Clone(c.orEmpty().periodic) }

// Coords returns this rank's place in the grid.
func (c *Cart) Coords() []int { return c.orEmpty().coords(c.Rank()) }

// CoordsOf returns any rank's place in the grid.
func (c *Cart) CoordsOf(rank int) ([]int, error) {
	if c.orEmpty().isNull() {
		return nil, errNullComm("CoordsOf")
	}
	if err := c.checkRank("CoordsOf", ErrRank, "rank", rank); err != nil {
		return nil, err
	}
	return c.coords(rank), nil
}

func (c *Cart) coords(rank int) []int {
	coords := make([]int, len(c.dims))
	for i, n := range slices.Backward(c.dims) {
		coords[i], rank = rank%n, rank/n
	}
	return coords
}

// RankAt returns the rank at a place, or [ProcNull] beyond an edge that does not wrap around.
func (c *Cart) RankAt(coords ...int) (int, error) {
	if c.orEmpty().isNull() {
		return ProcNull, errNullComm("RankAt")
	}
	if len(coords) != len(c.dims) {
		return ProcNull, refuse("RankAt", ErrDims, "%d coordinates for %d dimensions", len(coords), len(c.dims))
	}
	return c.rankAt(coords), nil
}

func (c *Cart) rankAt(coords []int) (rank int) {
	for i, n := range c.dims {
		at := coords[i]
		if !c.periodic[i] && (at < 0 || at >= n) {
			return ProcNull
		}
		rank = rank*n + (at%n+n)%n
	}
	return rank
}

// Shift returns the ranks from which and to which data moves, if every rank
// sends some steps along a dimension. Either may be [ProcNull].
func (c *Cart) Shift(dim, steps int) (source, dest int, err error) {
	if c.orEmpty().isNull() {
		return ProcNull, ProcNull, errNullComm("Shift")
	}
	if dim < 0 || dim >= len(c.dims) {
		return ProcNull, ProcNull, refuse("Shift", ErrDims, "dimension %d is outside 0..%d", dim, len(c.dims)-1)
	}
	source, dest = c.shift(dim, steps)
	return source, dest, nil
}

func (c *Cart) shift(dim, steps int) (source, dest int) {
	behind, ahead := c.Coords(), c.Coords()
	behind[dim] -= steps
	ahead[dim] += steps
	return c.rankAt(behind), c.rankAt(ahead)
}

// Sub returns the grid through this rank that has only the dimensions to keep,
// such as its row. It is collective.
func (c *Cart) Sub(keep ...bool) (*Cart, error) {
	if c.orEmpty().isNull() {
		return nil, errNullComm("Sub")
	}
	if len(keep) != len(c.dims) {
		return nil, refuse("Sub", ErrDims, "%v must say of each of %d dimensions whether to keep it", keep, len(c.dims))
	}
	comm, err := c.derive("Sub", fmt.Sprint("keep ", keep), func(h libmpi.Handle) (libmpi.Handle, error) { return libmpi.CartSub(h, flags(keep)) })
	if comm == nil {
		return nil, err
	}
	var dims []int
	var periodic []bool
	for i, kept := range keep {
		if kept {
			dims, periodic = append(dims, c.dims[i]), append(periodic, c.periodic[i])
		}
	}
	return newCart(comm, dims, periodic)
}
