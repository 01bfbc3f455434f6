package memory

import (
	"cmp"
	"math"

	"github.com/millrace-hpc/millrace/internal/topology"
)

// What a dedicated process needs besides what it holds when its ranks start.
const (
	// programBytes is for the runtime and MPI to grow, for part-used huge pages, and for garbage.
	programBytes = 20 << 20
	// Rank 0's process keeps inputs in memory unless they are [TooMuchToCache]: more than
	// one part in cacheShare of its budget. That much is set aside, within these bounds.
	cacheShare                      = 32
	leastInputBytes, mostInputBytes = 4 << 20, 132 << 20
)

// noLimit leaves room to add up the budgets of all ranks.
const noLimit = 1 << 50

// A Budget is the host memory that one rank may use.
type Budget struct {
	Bytes int64
	// Program is how much of it goes to the rank's process, whatever the rank does.
	Program int64
	// Source says where it comes from, such as "its share of Slurm's limit".
	Source string
	// Asked says that the user set it.
	Asked bool
	// Sharing is how many ranks are in its process, and WithRoot says that rank 0 is one.
	Sharing  int
	WithRoot bool
}

// Room returns how much is left for layers and rows.
func (b Budget) Room() int64 { return b.Bytes - b.Program }

// Resized returns the budget of the same rank, had it been given so many bytes.
func (b Budget) Resized(bytes int64) Budget {
	old := b.inputBytes()
	b.Bytes = bytes
	b.Program += b.inputBytes() - old
	return b
}

// Expected returns Program for inputs of so many bytes, which may need less than is set aside for them.
func (b Budget) Expected(inputs int64) int64 {
	return b.Program - max(b.inputBytes()-(leastInputBytes+inputs)/int64(max(b.Sharing, 1)), 0)
}

func (b Budget) inputBytes() int64 {
	if !b.WithRoot || b.Program == 0 {
		return 0
	}
	ranks := int64(b.Sharing)
	return min(max(b.Bytes/cacheShare, leastInputBytes/ranks), mostInputBytes/ranks)
}

// Budgets gives each rank what it asked for, or else an equal share of what is free
// under the tightest of its limits.
func Budgets(hosts topology.Hosts, all []Limits) []Budget {
	type scope struct {
		machine, source string
		scope           uint64
	}
	type pool struct{ free, held, ranks int64 }
	scopeOf := func(rank int, l Limit) scope {
		machine := cmp.Or(hosts[rank].Machine, hosts[rank].Name)
		if l.Gross { // Slurm's nodes are its own idea, and may be containers
			machine += " " + hosts[rank].Name
		}
		return scope{machine, l.Source, l.Scope}
	}

	sharing, pools := map[uint64]int64{}, map[scope]*pool{}
	for _, m := range all {
		sharing[m.Process]++
	}
	for rank, m := range all {
		for _, l := range m.Each {
			s := scopeOf(rank, l)
			p := cmp.Or(pools[s], &pool{free: math.MaxInt64})
			p.free, p.ranks, pools[s] = min(p.free, l.Free), p.ranks+1, p
			if l.Gross {
				p.held += m.Held / sharing[m.Process]
			}
		}
	}

	budgets := make([]Budget, len(all))
	for rank, m := range all {
		ranks := sharing[m.Process]
		b := Budget{Bytes: noLimit, Source: "no limit", Sharing: int(ranks), WithRoot: m.Process == all[0].Process}
		for _, l := range m.Each {
			p := pools[scopeOf(rank, l)]
			if share := max(p.free-p.held, 0) / p.ranks; share < b.Bytes {
				if b.Bytes, b.Source = share, "what is left under "+l.Source; l.Scope == 0 && !l.Gross {
					b.Source = l.Source
				}
				if p.ranks > 1 {
					b.Source = "its share of " + b.Source
				}
			}
		}
		if m.Dedicated {
			b.Bytes, b.Program = b.Bytes+m.Held/ranks, (m.Held+programBytes)/ranks
		}
		if m.Asked > 0 {
			b.Bytes, b.Source, b.Asked = min(m.Asked, noLimit), "Options.Memory", true
		}
		b.Program += b.inputBytes()
		budgets[rank] = b
	}
	return budgets
}
