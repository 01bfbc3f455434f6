package collectives

import (
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/millrace-hpc/millrace/internal/shm"
	"github.com/millrace-hpc/millrace/mpi"
)

// Open starts a data channel among the ranks of a communicator, and returns the
// group of them all. It is an MPI collective: every rank must call it, in the
// same order as its other collectives on world. Every rank must later call
// [Group.Close]. The channel leaves world free for other uses.
//
// Ranks of one host talk through shared memory where they can, and all others
// through MPI.
func Open(world *mpi.Comm, options ...Option) (*Group, error) {
	if world == nil || world.Size() < 1 {
		return nil, errors.New("opening the data channel: the communicator is nil or zero")
	}
	ch := newChannel(world.Rank(), make([]link, world.Size()), newSettings(options))
	ch.links[ch.rank] = directLink{ch}
	if world.Size() > 1 {
		if err := ch.connect(world); err != nil {
			return nil, fmt.Errorf("opening the data channel: %w", err)
		}
	}
	return ch.start(), nil
}

func (ch *channel) connect(world *mpi.Comm) error {
	bell, err := shm.NewBell()
	if err != nil {
		return err
	}
	n := &network{ch: ch, bell: bell, stopped: make(chan struct{})}
	if err = n.connectHost(world); err == nil {
		err = n.connectRemotes(world)
	}
	if err != nil {
		return errors.Join(err, n.release())
	}
	ch.net = n
	go ch.guard(n.background)
	return nil
}

// A reach is how far the ranks of one host can get at each other's memory.
type reach uint8

const (
	reachNone     reach = iota
	reachSegments       // they can map each other's segments
	reachAll            // they can read each other's private memory too
)

// connectHost links to the other ranks of this host, if all of them can. Where
// they can't, for whatever reason, MPI carries their messages instead.
func (n *network) connectHost(world *mpi.Comm) error {
	ch := n.ch
	hosts, err := allgather(world, hostID())
	if err != nil {
		return err
	}
	var local []int
	for rank, host := range hosts {
		if host == hosts[ch.rank] {
			local = append(local, rank)
		}
	}
	var card shm.Card
	if len(local) > 1 && ch.arena > 0 {
		layout := shm.Layout{Rings: len(local), Staging: ch.staging, Arena: ch.arena}
		if n.segment, _ = shm.Create(layout, n.bell); n.segment != nil {
			card = n.segment.Card()
		}
	}
	cards, err := allgather(world, card)
	if err != nil {
		return err
	}
	reaches, err := allgather(world, min(n.attach(local, cards), ch.reach))
	if err != nil {
		return err
	}
	agreed := reachAll
	for _, rank := range local {
		agreed = min(agreed, reaches[rank])
	}
	if agreed == reachNone {
		err := n.releaseHost()
		n.segment, n.neighbours = nil, nil
		return err
	}
	for _, l := range n.neighbours {
		l.readable, ch.links[l.rank] = agreed == reachAll, l
	}
	return nil
}

func (n *network) attach(local []int, cards []shm.Card) reach {
	if n.segment == nil {
		return reachNone
	}
	got, me := reachAll, slices.Index(local, n.ch.rank)
	for i, rank := range local {
		if i == me {
			continue
		}
		peer, err := shm.Attach(cards[rank])
		if err != nil {
			return reachNone
		}
		n.neighbours = append(n.neighbours, &neighbour{net: n, rank: rank, peer: peer, in: n.segment.Reader(i), out: peer.Writer(me)})
		if !peer.Readable() {
			got = reachSegments
		}
	}
	return got
}

// connectRemotes links to all ranks that are left. Either every rank has some or
// none has, so they agree on whether to duplicate the communicator.
func (n *network) connectRemotes(world *mpi.Comm) error {
	if !slices.Contains(n.ch.links, nil) {
		return nil
	}
	comm, err := world.Dup()
	if err != nil {
		return err
	}
	n.wire = &wire{net: n, comm: comm, arriving: map[int][]*transfer{}}
	for rank, l := range n.ch.links {
		if l == nil {
			n.ch.links[rank] = remote{n.wire, rank}
			n.wire.remotes = append(n.wire.remotes, rank)
		}
	}
	return nil
}

// hostID is the same for ranks with one kernel and host name. It only suggests
// whom to try: attaching proves it.
func hostID() uint64 {
	boot, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	name, _ := os.Hostname()
	return digest(append(boot, name...))
}

func allgather[T uint64 | reach | shm.Card](world *mpi.Comm, own T) ([]T, error) {
	all := make([]T, world.Size())
	return all, mpi.Allgather(world, []T{own}, all)
}
