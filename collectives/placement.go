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

// A team is some of the ranks of a call, which run an algorithm among themselves.
type team struct {
	ranks []int // in the group
	rank  int   // the caller's, within the team
}

// among returns the call as a team sees it. ranks must include the caller.
func (c call) among(ranks []int) call {
	c.placement, c.team = nil, &team{ranks, slices.Index(ranks, c.Call.Rank())}
	return c
}

// Rank returns the caller's rank within its team, or else its group.
func (c call) Rank() int {
	if c.team != nil {
		return c.team.rank
	}
	return c.Call.Rank()
}

// Size returns the number of ranks in the caller's team, or else its group.
func (c call) Size() int {
	if c.team != nil {
		return len(c.team.ranks)
	}
	return c.Call.Size()
}

func (c call) groupRank(rank int) int {
	if c.team != nil {
		return c.team.ranks[rank]
	}
	return rank
}

// Post is the protocol's, to a rank of the team.
func (c call) Post(to int, data []byte) { c.Call.Post(c.groupRank(to), data) }

// Recv is the protocol's, from a rank of the team.
func (c call) Recv(from int, dst []byte, combine vec.Func) error {
	return c.Call.Recv(c.groupRank(from), dst, combine)
}
