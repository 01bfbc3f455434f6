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
		inv.Optional = true
		if inv.GPUs, err = gpu.Devices(); err != nil && gpu.Built {
			inv.NoGPU = err.Error()
		}
	default:
		return inv, fmt.Errorf("no device %q: there are %s, %s and %s", want, Auto, CPU, CUDA)
	}
	return inv, nil
}

// openDevice shares out each host's hardware, given the inventories of all ranks, and opens this rank's part.
func openDevice[T sparse.Float](ctx context.Context, group *collectives.Group, all []inventory, o Options[T]) (stage.Device[T], error) {
	device, err := topology.Dealer[gpu.ID, gpu.Share, stage.Device[T]]{
		Deal: gpu.Deal, Unavailable: gpu.ErrUnavailable,
		Open: func(s gpu.Share) (stage.Device[T], error) { return gpu.Open[T](s.Device, gpu.Options{Ranks: s.Ranks}) },
		Gather: func(refusal string) ([]string, error) {
			return allGather(ctx, group.Key("millrace refusals"), refusal)
		},
	}.Acquire(all, group.Rank())
	if err != nil {
		return nil, err
	}
	if rank := slices.IndexFunc(all, func(inv inventory) bool { return inv.NoGPU != "" }); rank >= 0 && o.Warn != nil && group.Rank() == 0 {
		o.Warn(fmt.Sprintf("rank %d uses the CPU: %s", rank, all[rank].NoGPU))
	}
	if device != nil {
		return device, nil
	}
	return cpu.Open[T](cpu.Options{Threads: cmp.Or(o.Threads, topology.ThreadsOf(all, group.Rank())), Kernel: o.Kernel})
}
