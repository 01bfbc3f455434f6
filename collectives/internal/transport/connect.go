package transport

import (
	"errors"
	"slices"
	"time"

	"github.com/millrace-hpc/millrace/collectives/internal/shm"
	"github.com/millrace-hpc/millrace/mpi"
)

// Config says how much shared memory a rank may use.
type Config struct {
	Arena   int    // bytes for its Arena; zero turns shared memory off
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

// Connect links this rank to every rank of world: through shared memory to those
// of its host, and through MPI to the rest. It is an MPI collective. Nothing is
// delivered from another rank until the endpoint's poller is started.
func Connect(world *mpi.Comm, receiver Receiver, config Config) (Endpoint, error) {
	links := make([]Link, world.Size())
	links[world.Rank()] = Local(receiver)
	if len(links) == 1 {
		return Endpoint{Links: links}, nil
	}
	waker, err := shm.NewWaker()
	if err != nil {
		return Endpoint{}, err
	}
	p := &Poller{receiver: receiver, waker: waker, epoch: time.Now(), stopped: make(chan struct{})}
	if err = p.connectShared(world, config, links); err == nil {
		err = p.connectMPI(world, links)
	}
	if err != nil {
		return Endpoint{}, errors.Join(err, p.release())
	}
	return Endpoint{Links: links, Poller: p, Arena: Arena{p.region}}, nil
}

// connectShared fills in the links to the other ranks of this host, provided that
// all of them can map each other's regions. If any can't, for whatever reason, it
// fills in none.
func (p *Poller) connectShared(world *mpi.Comm, config Config, links []Link) error {
	local, err := ranksOfThisHost(world)
	if err != nil {
		return err
	}
	var locator shm.Locator
	if len(local) > 1 && config.Arena > 0 {
		layout := shm.Layout{Rings: len(local), Staging: config.Staging, Arena: config.Arena}
		if p.region, _ = shm.Create(layout, p.waker); p.region != nil {
			locator = p.region.Locator()
		}
	}
	locators, err := allgather(world, locator)
	if err != nil {
		return err
	}
	accesses, err := allgather(world, min(p.attach(world.Rank(), local, locators), config.Access))
	if err != nil {
		return err
	}
	common := PrivateAccess
	for _, rank := range local {
		common = min(common, accesses[rank])
	}
	if common == NoAccess {
		err := p.releaseShared()
		p.region, p.shared = nil, nil
		return err
	}
	for _, l := range p.shared {
		l.readable, links[l.rank] = common == PrivateAccess, l
	}
	return nil
}

// attach maps the regions of the host's other ranks, and returns the access that
// this rank has to all of them. In every region, ring i is written by local[i].
func (p *Poller) attach(self int, local []int, locators []shm.Locator) Access {
	if p.region == nil {
		return NoAccess
	}
	access, ownRing := PrivateAccess, slices.Index(local, self)
	for ring, rank := range local {
		if rank == self {
			continue
		}
		peer, err := shm.Attach(locators[rank])
		if err != nil {
			return NoAccess
		}
		p.shared = append(p.shared, &sharedLink{
			poller: p, rank: rank, own: p.region, peer: peer,
			in: p.region.Reader(ring), out: peer.Writer(ownRing),
		})
		if !peer.Readable() {
			access = SharedAccess
		}
	}
	return access
}

// connectMPI fills in the links that are still nil. Either every rank has such
// links or none has, so all agree on whether to duplicate the communicator.
func (p *Poller) connectMPI(world *mpi.Comm, links []Link) error {
	if !slices.Contains(links, nil) {
		return nil
	}
	comm, err := world.Dup()
	if err != nil {
		return err
	}
	p.mpi = newMPITransport(p, comm)
	for rank, l := range links {
		if l == nil {
			links[rank] = p.mpi.link(rank)
		}
	}
	return nil
}

func allgather[T Access | shm.Locator](world *mpi.Comm, own T) ([]T, error) {
	all := make([]T, world.Size())
	return all, mpi.Allgather(world, []T{own}, all)
}
