package millrace

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/millrace-hpc/millrace/collectives"
	"github.com/millrace-hpc/millrace/cpu"
	"github.com/millrace-hpc/millrace/internal/ranks/devices"
	"github.com/millrace-hpc/millrace/internal/stage"
	"github.com/millrace-hpc/millrace/sparse"
)

// openDevice shares out each host's hardware among the ranks, and opens this rank's part.
func openDevice[T sparse.Float](ctx context.Context, group *collectives.Group, o Options[T]) (stage.Device[T], error) {
	need, known := map[Device]devices.Need{CPU: devices.Unwanted, Auto: devices.Preferred, CUDA: devices.Required}[cmp.Or(o.Device, Auto)]
	if !known {
		return nil, fmt.Errorf("no device %q: there are %s, %s and %s", o.Device, Auto, CPU, CUDA)
	}
	all, err := devices.Gather(ctx, group, need)
	if err != nil {
		return nil, err
	}
	device, err := devices.OpenGPU[T](ctx, group, all)
	if err != nil {
		return nil, err
	}
	if rank := slices.IndexFunc(all, func(inv devices.Inventory) bool { return inv.NoGPU != "" }); rank >= 0 && group.Rank() == 0 {
		o.warn(fmt.Sprintf("rank %d uses the CPU: %s", rank, all[rank].NoGPU))
	}
	if device != nil {
		return device, nil
	}
	return cpu.Open[T](cpu.Options{Threads: cmp.Or(o.Threads, all.Placements().Threads(group.Rank())), Kernel: o.Kernel})
}
