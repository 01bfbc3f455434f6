package topology

import (
	"cmp"
	"maps"
	"slices"
)

// threadsFor returns the threads for onHost[i], so that the ranks of a host
// use all the cores that they were given and none of them twice. It is at least one.
//
// The host's CPUs are dealt out one at a time, each to the rank that has fewest
// among those that may run on it and are within their limits.
func threadsFor(onHost []Cores, i int) int {
	claims := map[int][]int{} // the ranks that may run on each CPU
	for rank, seen := range onHost {
		for _, cpu := range seen.CPUs {
			claims[cpu] = append(claims[cpu], rank)
		}
	}
	// Uncontested CPUs go first, so that contested ones can even out the shares.
	order := slices.SortedFunc(maps.Keys(claims), func(a, b int) int {
		return cmp.Or(len(claims[a])-len(claims[b]), a-b)
	})

	dealt := make([]int, len(onHost))
	charged := map[uint64]int{} // CPUs dealt within each cgroup
	hasRoom := func(rank int) bool {
		seen := onHost[rank]
		return (seen.Limit == 0 || dealt[rank] < seen.Limit) &&
			!slices.ContainsFunc(seen.Quotas, func(q Quota) bool { return float64(charged[q.Cgroup]) >= q.CPUs })
	}
	for _, cpu := range order {
		taker := -1
		for _, rank := range claims[cpu] {
			if hasRoom(rank) && (taker < 0 || dealt[rank] < dealt[taker]) {
				taker = rank
			}
		}
		if taker < 0 {
			continue
		}
		dealt[taker]++
		for _, q := range onHost[taker].Quotas {
			charged[q.Cgroup]++
		}
	}
	return max(dealt[i], 1)
}
