package topology

import "slices"

// A Placement is the host and the cores on which a rank may run.
type Placement struct {
	Host  Host
	Cores Cores
}

// OwnPlacement describes this process.
func OwnPlacement() Placement { return Placement{ThisHost(), ownCores()} }

// Placements holds the placement of each rank of a group.
type Placements []Placement

// Hosts returns the host of each rank.
func (all Placements) Hosts() Hosts {
	hosts := make(Hosts, len(all))
	for rank := range all {
		hosts[rank] = all[rank].Host
	}
	return hosts
}

// Threads returns how many threads a rank should run.
func (all Placements) Threads(rank int) int {
	var cores []Cores
	onHost := all.Hosts().With(rank)
	for _, other := range onHost {
		cores = append(cores, all[other].Cores)
	}
	return threadsFor(cores, slices.Index(onHost, rank))
}

// A Site is a rank's host, and how many cores the ranks of that host have between them.
type Site struct {
	Host  Host
	Cores float64
}

// Sites returns the site of each rank.
func (all Placements) Sites() []Site {
	type onHost struct {
		host Host
		cpu  int
	}
	seen, cores := map[onHost]bool{}, map[Host]float64{}
	for _, p := range all {
		for _, cpu := range p.Cores.CPUs {
			if at := (onHost{p.Host, cpu}); !seen[at] {
				seen[at] = true
				cores[p.Host]++
			}
		}
	}
	sites := make([]Site, len(all))
	for rank, p := range all {
		sites[rank] = Site{p.Host, max(cores[p.Host], 1)}
	}
	return sites
}
