package millrace

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"

	"github.com/millrace-hpc/millrace/collectives"
	"github.com/millrace-hpc/millrace/cpu"
	"github.com/millrace-hpc/millrace/gpu"
	"github.com/millrace-hpc/millrace/internal/cores"
	"github.com/millrace-hpc/millrace/internal/exchange"
	"github.com/millrace-hpc/millrace/internal/stage"
	"github.com/millrace-hpc/millrace/sparse"
)

// An inventory is the hardware that one rank sees and is willing to use.
type inventory struct {
	Host  string
	Cores cores.Seen
	GPUs  []gpu.ID
	// NoGPU says why Auto fell back to the CPU in a build that has CUDA.
	NoGPU string
}

func takeInventory(want Device) (inv inventory, err error) {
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
	inv.Cores = cores.Look()
	inv.Host, err = os.Hostname()
	return inv, err
}

// openDevice shares out each node's hardware, and opens this rank's part.
func openDevice[T sparse.Float](ctx context.Context, group *collectives.Group, o Options[T]) (stage.Device[T], error) {
	mine, err := takeInventory(cmp.Or(o.Device, Auto))
	if err != nil {
		return nil, err
	}
	all, err := exchange.All(ctx, group.Key("millrace hardware"), mine)
	if err != nil {
		return nil, err
	}
	if rank := slices.IndexFunc(all, func(inv inventory) bool { return inv.NoGPU != "" }); rank >= 0 && o.Warn != nil && group.Rank() == 0 {
		o.Warn(fmt.Sprintf("rank %d uses the CPU: %s", rank, all[rank].NoGPU))
	}

	var gpus [][]gpu.ID
	var seen []cores.Seen
	local := 0
	for rank, theirs := range all {
		if rank == group.Rank() {
			local = len(seen)
		}
		if theirs.Host == mine.Host {
			gpus, seen = append(gpus, theirs.GPUs), append(seen, theirs.Cores)
		}
	}
	if share := gpu.Deal(gpus)[local]; share.Ranks > 0 {
		return gpu.Open[T](share.Device, gpu.Options{Ranks: share.Ranks})
	}
	return cpu.Open[T](cpu.Options{Threads: cmp.Or(o.Threads, cores.Share(seen, local)), Kernel: o.Kernel})
}
