package millrace

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/millrace-hpc/millrace/collectives"
	"github.com/millrace-hpc/millrace/cpu"
	"github.com/millrace-hpc/millrace/gpu"
	"github.com/millrace-hpc/millrace/internal/stage"
	"github.com/millrace-hpc/millrace/internal/topology"
	"github.com/millrace-hpc/millrace/sparse"
)

type inventory = topology.Inventory[gpu.ID]

func takeInventory(want Device) (inv inventory, err error) {
	inv = topology.OwnInventory[gpu.ID]()
	switch want {
	case CPU:
	case CUDA:
		if inv.GPUs, err = gpu.Devices(); err != nil {
			return inv, fmt.Errorf("cannot use CUDA: %w", err)
		}
	case Auto:
		if inv.GPUs, err = gpu.Devices(); err != nil && gpu.Built {
			inv.NoGPU = err.Error()
		}
	default:
		return inv, fmt.Errorf("no device %q: there are %s, %s and %s", want, Auto, CPU, CUDA)
	}
	return inv, nil
}

// openDevice shares out each host's hardware, and opens this rank's part.
func openDevice[T sparse.Float](ctx context.Context, group *collectives.Group, o Options[T]) (stage.Device[T], error) {
	mine, err := takeInventory(cmp.Or(o.Device, Auto))
	if err != nil {
		return nil, err
	}
	all, err := collectives.AllGatherValues(ctx, group.Key("millrace hardware"), mine)
	if err != nil {
		return nil, err
	}
	if rank := slices.IndexFunc(all, func(inv inventory) bool { return inv.NoGPU != "" }); rank >= 0 && o.Warn != nil && group.Rank() == 0 {
		o.Warn(fmt.Sprintf("rank %d uses the CPU: %s", rank, all[rank].NoGPU))
	}

	threads, share := topology.ShareOf(all, group.Rank(), gpu.Deal)
	if share.Ranks > 0 {
		return gpu.Open[T](share.Device, gpu.Options{Ranks: share.Ranks})
	}
	return cpu.Open[T](cpu.Options{Threads: cmp.Or(o.Threads, threads), Kernel: o.Kernel})
}
