package topology

// An Inventory is the hardware that one rank sees and is willing to use. GPU is
// gpu.ID, which this package may not import.
type Inventory[GPU any] struct {
	Host  Host
	Cores Cores
	GPUs  []GPU
	// NoGPU says why GPUs is empty, where the rank looked for some in a build that has CUDA.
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

// ShareOf returns a rank's part of its host, given the inventories of all ranks: how
// many threads it should run, and what deal, which is gpu.Deal, gives it.
func ShareOf[GPU, Share any](all []Inventory[GPU], rank int, deal func([][]GPU) []Share) (threads int, gpu Share) {
	var cores []Cores
	var gpus [][]GPU
	local := 0
	for i, other := range HostsOf(all).With(rank) {
		if other == rank {
			local = i
		}
		cores, gpus = append(cores, all[other].Cores), append(gpus, all[other].GPUs)
	}
	return threadsFor(cores, local), deal(gpus)[local]
}
