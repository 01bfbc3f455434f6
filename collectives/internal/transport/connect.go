package transport

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/millrace-hpc/millrace/collectives/internal/shm"
	"github.com/millrace-hpc/millrace/internal/progress"
	"github.com/millrace-hpc/millrace/mpi"
)

// Config says how much shared memory a rank may use.
type Config struct {
	Arena   int    // bytes that the program may allocate there; zero turns shared memory off
	Staging int    // bytes for copies of private buffers that it lends
	Access  Access // the most that it may use
}

// Access is how far the ranks of one host can get at each other's memory.
type Access uint8

// The levels of Access. Each includes those before it.
const (
	NoAccess      Access = iota
	SharedAccess         // they can map each other's regions of shared memory
	PrivateAccess        // they can read each other's private memory too
)

// ErrTurnedOff is the reason for not sharing memory when the Config asks for none.
var ErrTurnedOff = errors.New("the program has turned it off")

// Connect links this rank to the ranks of world: through shared memory to those of
// its host, and through MPI to the rest. It is an MPI collective. Nothing is
// delivered from another rank until the endpoint's poller is started.
func Connect(world *mpi.Comm, receiver Receiver, config Config) (Endpoint, error) {
	near := map[int]Link{world.Rank(): Local(receiver)}
	if world.Size() == 1 {
		return Endpoint{Link: func(rank int) Link { return near[rank] }}, nil
	}
	p := newPoller(receiver)
	e := Endpoint{Poller: p, Remote: true}
	err := p.connectShared(world, config, &e)
	if err == nil {
		err = p.connectMPI(world)
	}
	if err != nil {
		return Endpoint{}, errors.Join(err, p.releaseShared())
	}
	for _, l := range p.shared {
		near[l.rank] = l
	}
	e.Region, e.Shared = p.region, len(p.shared)
	e.Link = func(rank int) Link {
		if l := near[rank]; l != nil {
			return l
		}
		return p.mpi.link(rank)
	}
	return e, nil
}

// A standing is what a rank tells the others once it has tried to share memory.
type standing struct {
	access Access
	host   int32 // the lowest rank there
}

// connectShared makes the links to the other ranks of this host, provided that all
// of them can map each other's regions. If any can't, it makes none, and notes why.
func (p *Poller) connectShared(world *mpi.Comm, config Config, e *Endpoint) error {
	local, err := ranksOfThisHost(world)
	if err != nil {
		return err
	}
	var locator shm.Locator
	switch {
	case len(local) == 1:
	case config.Arena <= 0:
		e.NotShared = ErrTurnedOff
	default:
		layout := shm.Layout{Rings: len(local), Staging: config.Staging, Arena: config.Arena}
		if p.region, e.NotShared = shm.Create(layout, progress.Waker()); p.region != nil {
			locator = p.region.Locator()
		}
	}
	locators, err := allgather(world, locator)
	if err != nil {
		return err
	}
	access := NoAccess
	if p.region != nil {
		access, e.NotShared = p.attach(world.Rank(), local, locators)
	}
	standings, err := allgather(world, standing{min(access, config.Access), int32(local[0])})
	if err != nil {
		return err
	}
	e.Hosts = hostsOf(standings)
	least := slices.MinFunc(local, func(a, b int) int { return cmp.Compare(standings[a].access, standings[b].access) })
	for _, l := range p.shared {
		l.readable = standings[least].access == PrivateAccess
	}
	if standings[least].access > NoAccess {
		return nil
	}
	if e.NotShared == nil && len(local) > 1 {
		e.NotShared = fmt.Errorf("rank %d can't use it", least)
	}
	err = p.releaseShared()
	p.region, p.shared = nil, nil
	return err
}

// hostsOf returns [Endpoint.Hosts].
func hostsOf(standings []standing) []int32 {
	hosts, count := make([]int32, len(standings)), 0
	for rank, s := range standings {
		if hosts[rank] = s.host; int(s.host) == rank {
			count++
		}
	}
	if count == 1 || count == len(hosts) {
		return nil
	}
	return hosts
}

// attach maps the regions of the host's other ranks, and returns the access that
// this rank has to all of them. In every region, ring i is written by local[i].
func (p *Poller) attach(self int, local []int, locators []shm.Locator) (Access, error) {
	access, ownRing := PrivateAccess, slices.Index(local, self)
	for ring, rank := range local {
		if rank == self {
			continue
		}
		if locators[rank].PID == 0 {
			return NoAccess, fmt.Errorf("rank %d has none", rank)
		}
		peer, err := shm.Attach(locators[rank])
		if err != nil {
			return NoAccess, fmt.Errorf("mapping that of rank %d: %w", rank, err)
		}
		p.shared = append(p.shared, &sharedLink{
			poller: p, rank: rank, own: p.region, peer: peer,
			in: p.region.Reader(ring), out: peer.Writer(ownRing),
		})
		if !peer.Readable() {
			access = SharedAccess
		}
	}
	return access, nil
}

// connectMPI prepares to reach the ranks that share no memory with this one. Either
// every rank has such peers or none has, so all agree on whether to duplicate the
// communicator.
func (p *Poller) connectMPI(world *mpi.Comm) error {
	if len(p.shared) == world.Size()-1 {
		return nil
	}
	comm, err := world.Dup()
	if err == nil {
		p.mpi = newMPITransport(p, comm)
	}
	return err
}

func allgather[T standing | shm.Locator](world *mpi.Comm, own T) ([]T, error) {
	all := make([]T, world.Size())
	return all, mpi.Allgather(world, []T{own}, all)
}
