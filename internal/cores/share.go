// Package cores decides how many threads a rank should run, so that the ranks
// on a node use all the cores they were given and none of them twice.
package cores

import (
	"cmp"
	"maps"
	"slices"
)

// Share returns the threads for onNode[i], given what every rank on its node
// has seen. It is at least one.
//
// The node's CPUs are dealt out one at a time, each to the rank that has fewest
// among those that may run on it and are within their limits.
func Share(onNode []Seen, i int) int {
	claims := map[int][]int{} // the ranks that may run on each CPU
	for rank, seen := range onNode {
		for _, cpu := range seen.CPUs {
			claims[cpu] = append(claims[cpu], rank)
		}
	}
	// Uncontested CPUs go first, so that contested ones can even out the shares.
	order := slices.SortedFunc(maps.Keys(claims), func(a, b int) int {
		return cmp.Or(len(claims[a])-len(claims[b]), a-b)
	})

	dealt := make([]int, len(onNode))
	charged := map[uint64]int{} // CPUs dealt within each cgroup
	hasRoom := func(rank int) bool {
		seen := onNode[rank]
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
		for _, q := range onNode[taker].Quotas {
			charged[q.Cgroup]++
		}
	}
	return max(dealt[i], 1)
}
