package topology

import "slices"

// An Inventory is the hardware that one rank sees and is willing to use. GPU is
// gpu.ID, which this package may not import.
type Inventory[GPU any] struct {
	Host  Host
	Cores Cores
	GPUs  []GPU
	// Optional says that the rank may use the CPU in place of a GPU.
	Optional bool
	// NoGPU says why the rank has no GPU, where it looked for one in a build that has CUDA.
	NoGPU string
}

// OwnInventory describes this process, but for its GPUs, which the caller adds.
func OwnInventory[GPU any]() Inventory[GPU] {
	return Inventory[GPU]{Host: ThisHost(), Cores: ownCores()}
}

// HostsOf returns the host of each rank.
func HostsOf[GPU any](all []Inventory[GPU]) Hosts {
	hosts := make(Hosts, len(all))
	for rank := range all {
		hosts[rank] = all[rank].Host
	}
	return hosts
}

// ThreadsOf returns how many threads a rank should run, given the inventories of all ranks.
func ThreadsOf[GPU any](all []Inventory[GPU], rank int) int {
	var cores []Cores
	onHost := HostsOf(all).With(rank)
	for _, other := range onHost {
		cores = append(cores, all[other].Cores)
	}
	return threadsFor(cores, slices.Index(onHost, rank))
}

// ShareOf returns a rank's threads, and what deal, which is gpu.Deal, gives it if every
// rank insists on a GPU and none is refused. A [Dealer] opens them.
func ShareOf[GPU, Share any](all []Inventory[GPU], rank int, deal func([][]GPU) []Share) (threads int, gpu Share) {
	var seen [][]GPU
	for _, inv := range all {
		seen = append(seen, inv.GPUs)
	}
	return ThreadsOf(all, rank), deal(seen)[rank]
}
