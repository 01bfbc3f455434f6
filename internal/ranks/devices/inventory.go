// Package devices shares out the GPUs of a group's hosts among its ranks.
package devices

import (
	"context"
	"fmt"

	"github.com/millrace-hpc/millrace/collectives"
	"github.com/millrace-hpc/millrace/gpu"
	"github.com/millrace-hpc/millrace/internal/ranks"
	"github.com/millrace-hpc/millrace/internal/topology"
)

// An Inventory is the hardware that one rank sees and is willing to use.
type Inventory struct {
	topology.Placement
	GPUs []gpu.ID
	// Optional says that the rank may use the CPU in place of a GPU.
	Optional bool
	// NoGPU says why the rank has no GPU, where it looked for one in a build that has CUDA.
	NoGPU string
}

// Inventories holds the inventory of each rank of a group.
type Inventories []Inventory

// A Need says how much a rank wants a GPU.
type Need int

// A rank uses the CPU, or a GPU if it can have one, or fails without a GPU.
const (
	Unwanted Need = iota
	Preferred
	Required
)

// Gather gives every rank the inventories of all.
func Gather(ctx context.Context, group *collectives.Group, need Need) (Inventories, error) {
	mine := Inventory{Placement: topology.OwnPlacement(), Optional: need == Preferred}
	if need != Unwanted {
		var err error
		if mine.GPUs, err = gpu.Devices(); err != nil && need == Required {
			return nil, fmt.Errorf("cannot use CUDA: %w", err)
		} else if err != nil && gpu.Built {
			mine.NoGPU = err.Error()
		}
	}
	return ranks.AllGather(ctx, group.Key("millrace hardware"), mine)
}

// Placements returns where each rank runs.
func (all Inventories) Placements() topology.Placements {
	placements := make(topology.Placements, len(all))
	for rank := range all {
		placements[rank] = all[rank].Placement
	}
	return placements
}
