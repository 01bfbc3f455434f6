package mpi

import (
	"math/rand/v2"
	"slices"

	"github.com/millrace-hpc/millrace/internal/libmpi"
)

// A Group is an ordered set of processes. It is an ordinary value: making one
// involves no other rank, and it needs no freeing. The zero Group is empty.
type Group struct {
	members []int // ranks in the world; never changed
}

// Group returns the processes of the communicator.
func (c *Comm) Group() (Group, error) {
	if err := c.hold("Group"); err != nil {
		return Group{}, err
	}
	defer c.release()
	inWorld, err := libmpi.AllInWorld(c.handle, c.size)
	if err != nil {
		return Group{}, during("Group", err)
	}
	return Group{convert[int](inWorld)}, nil
}

func convert[To, From int | int32](from []From) []To {
	to := make([]To, len(from))
	for i, n := range from {
		to[i] = To(n)
	}
	return to
}

// Create returns a communicator of a group's processes, or nil to those outside
// it. It is collective over c, whose ranks pass the same group, or groups that share no process.
func (c *Comm) Create(g Group) (*Comm, error) {
	if err := c.checkMembers("Create", g); err != nil {
		return nil, err
	}
	return c.derive("Create", "", func(h libmpi.Handle) (libmpi.Handle, error) { return libmpi.Create(h, convert[int32](g.members)) })
}

// CreateGroup is like [Comm.Create], but is collective only over the group, and
// returns nil at once to a process outside it. Goroutines that call it at the same
// time must pass different tags. Some MPIs let a receive on c with [AnyTag] take its messages, so have none pending.
func (c *Comm) CreateGroup(g Group, tag int) (*Comm, error) {
	const call = "CreateGroup"
	if err := c.checkMembers(call, g); err != nil {
		return nil, err
	}
	if tag < 0 || tag > c.session.maxTag {
		return nil, refuse(call, ErrTag, "tag %s is outside 0..%d", spell(tag), c.session.maxTag)
	}
	if g.Rank() == Undefined {
		return nil, nil
	}
	if err := c.hold(call); err != nil {
		return nil, err
	}
	defer c.release()
	handle, err := libmpi.CreateGroup(c.handle, convert[int32](g.members), tag)
	if err != nil {
		return nil, during(call, err)
	}
	made, err := c.session.newComm(call, handle)
	if made == nil || c.log == nil {
		return made, err
	}
	// Its ranks have no collective of c in common to name its log after, so one of them draws a name.
	id, err := BcastValue(made, rand.Uint64(), 0)
	if err != nil {
		return nil, named(call, err)
	}
	return made, during(call, made.openLog(func(int) uint64 { return id }))
}

func (c *Comm) checkMembers(call string, g Group) error {
	all, err := c.Group()
	if strangers := g.Difference(all); err == nil && strangers.Size() > 0 {
		return refuse(call, ErrArg, "the group has the world's rank %d, which is not in this communicator", strangers.members[0])
	}
	return err
}

// Size returns the number of processes.
func (g Group) Size() int { return len(g.members) }

// Rank returns this process's rank in the group, or [Undefined].
func (g Group) Rank() int {
	if g.Size() == 0 {
		return Undefined
	}
	return g.rankOf(running.Load().world.rank) // members come only from a running MPI
}

func (g Group) rankOf(member int) int {
	if rank := slices.Index(g.members, member); rank >= 0 {
		return rank
	}
	return Undefined
}

// Equal reports whether two groups have the same processes in the same order.
func (g Group) Equal(other Group) bool { return slices.Equal(g.members, other.members) }

// Translate returns the rank in another group of g's process of a given rank, or
// [Undefined]. [ProcNull] stays as it is.
func (g Group) Translate(rank int, to Group) (int, error) {
	if rank == ProcNull {
		return ProcNull, nil
	}
	one, err := g.include("Translate", []int{rank})
	if err != nil {
		return Undefined, err
	}
	return to.rankOf(one.members[0]), nil
}

// Incl returns the group of the given ranks of g, in that order.
func (g Group) Incl(ranks ...int) (Group, error) { return g.include("Incl", ranks) }

// Excl returns g without the given ranks.
func (g Group) Excl(ranks ...int) (Group, error) {
	dropped, err := g.include("Excl", ranks)
	if err != nil {
		return Group{}, err
	}
	return g.Difference(dropped), nil
}

func (g Group) include(call string, ranks []int) (Group, error) {
	members, seen := make([]int, len(ranks)), make(map[int]bool, len(ranks))
	for i, rank := range ranks {
		if rank < 0 || rank >= g.Size() {
			return Group{}, refuse(call, ErrRank, "rank %s is outside a group of %d", spell(rank), g.Size())
		}
		if seen[rank] {
			return Group{}, refuse(call, ErrRank, "rank %d is given twice", rank)
		}
		members[i], seen[rank] = g.members[rank], true
	}
	return Group{members}, nil
}

// Union returns g's processes, and then those that are only in other.
func (g Group) Union(other Group) Group {
	return Group{slices.Concat(g.members, other.Difference(g).members)}
}

// Intersection returns g's processes that are also in other.
func (g Group) Intersection(other Group) Group { return g.Difference(g.Difference(other)) }

// Difference returns g's processes that are not in other.
func (g Group) Difference(other Group) Group {
	drop := make(map[int]bool, other.Size())
	for _, member := range other.members {
		drop[member] = true
	}
	return Group{slices.DeleteFunc(slices.Clone(g.members), func(member int) bool { return drop[member] })}
}
