package collectives

import (
	"slices"

	"github.com/millrace-hpc/millrace/collectives/internal/keyed"
	"github.com/millrace-hpc/millrace/internal/kernel/vec"
)

// A placement says which ranks of a group share a host.
type placement struct {
	hosts  [][]int // each one's ranks, in ascending order
	own    int     // the caller's host
	fewest int     // ranks on any host
}

// placementOf returns nil if the network has no bearing on the method: where there is
// one host, or one rank on each. hosts is that of a transport.Endpoint.
func placementOf(g *keyed.Group, hosts []int32) *placement {
	if hosts == nil {
		return nil
	}
	p, indexes := &placement{fewest: g.Size()}, map[int32]int{}
	for rank := range g.Size() {
		host := hosts[g.WorldRank(rank)]
		if _, known := indexes[host]; !known {
			indexes[host], p.hosts = len(p.hosts), append(p.hosts, nil)
		}
		p.hosts[indexes[host]] = append(p.hosts[indexes[host]], rank)
	}
	if len(p.hosts) == 1 || len(p.hosts) == g.Size() {
		return nil
	}
	p.own = indexes[hosts[g.WorldRank(g.Rank())]]
	for _, ranks := range p.hosts {
		p.fewest = min(p.fewest, len(ranks))
	}
	return p
}

// across returns the i-th rank of every host.
func (p *placement) across(i int) []int {
	ranks := make([]int, len(p.hosts))
	for host := range ranks {
		ranks[host] = p.hosts[host][i]
	}
	return ranks
}

// A team is the ranks of a call that run an algorithm among themselves: its whole group, or some of it.
type team struct {
	rank, size int   // the caller's place among them, and their number
	ranks      []int // in the group; nil for all of it
}

// among returns the call as a team sees it. ranks must include the caller.
func (c call) among(ranks []int) call {
	c.placement, c.team = nil, &team{slices.Index(ranks, c.groupRank(c.rank)), len(ranks), ranks}
	return c
}

func (t *team) groupRank(rank int) int {
	if t.ranks == nil {
		return rank
	}
	return t.ranks[rank]
}

// Post is the protocol's, to a rank of the team.
func (c call) Post(to int, data []byte) { c.Call.Post(c.groupRank(to), data) }

// Recv is the protocol's, from a rank of the team.
func (c call) Recv(from int, dst []byte, combine vec.Func) error {
	return c.Call.Recv(c.groupRank(from), dst, combine)
}
