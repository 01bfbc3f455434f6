package pipeline

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/millrace-hpc/millrace/internal/memory"
	"github.com/millrace-hpc/millrace/internal/ranks"
	"github.com/millrace-hpc/millrace/internal/raw"
	"github.com/millrace-hpc/millrace/internal/stage"
	"github.com/millrace-hpc/millrace/internal/topology"
	"github.com/millrace-hpc/millrace/pipeline/internal/plan"
)

func (w *worker[T]) agree(ctx context.Context) error {
	stages := fmt.Sprint(w.options.Stages)
	if w.options.AutoStages {
		stages = "auto"
	}
	// Each rank reads only some of the layers, so only a fingerprint shows that they were given different files.
	network := "one in memory"
	if files, ok := w.network.(interface{ Fingerprint() string }); ok {
		network = "files with fingerprint " + files.Fingerprint()
	}
	err := ranks.Agree(ctx, w.group,
		ranks.Same("the network", network),
		ranks.Same("precision", 8*raw.Size[T]()),
		ranks.Same("the number of layers", w.network.Len()),
		ranks.Same("the number of stages", stages),
		ranks.Same("the batch size", w.options.Batch),
		ranks.Same("folding", w.options.Fold),
		ranks.Same("whether activations are wanted", !w.options.CategoriesOnly),
		ranks.Same("the number of best classes", w.options.Top),
	)
	if err != nil {
		return err
	}
	if w.network.Len() < 1 {
		return errors.New("the network has no layers")
	}
	return w.options.validate(w.group.Size())
}

// survey tells rank 0 of every rank's device, and gives each rank its budget of memory and its part in timing.
func (w *worker[T]) survey(ctx context.Context) error {
	type facts struct {
		Info      stage.Info
		Footprint stage.Footprint
		Placement topology.Placement
		Memory    memory.Limits
	}
	type role struct {
		Budget memory.Budget
		Timing timingRole
	}
	mine := facts{Info: w.device.Info(), Placement: topology.OwnPlacement(), Memory: memory.OwnLimits()}
	if sized, ok := w.device.(stage.Sized); ok {
		mine.Footprint = sized.Footprint()
	}
	mine.Memory.Asked = w.options.Memory
	roles, err := ranks.Decide(ctx, w.key("devices"), mine, func(all []facts) (roles []role, _ error) {
		var placements topology.Placements
		var memories []memory.Limits
		for _, f := range all {
			placements, memories = append(placements, f.Placement), append(memories, f.Memory)
		}
		hosts, sites := placements.Hosts(), placements.Sites()
		type kind struct {
			host topology.Host
			name string
		}
		firstOf := map[kind]int{}
		for rank, f := range slices.Backward(all) {
			firstOf[kind{hosts[rank], f.Info.Name}] = rank
		}
		for rank, budget := range memory.Budgets(hosts, memories) {
			f := all[rank]
			w.ranks = append(w.ranks, plan.Rank{Site: sites[rank], Budget: budget, Info: f.Info, Footprint: f.Footprint})
			roles = append(roles, role{budget, timingRole{DeviceBy: firstOf[kind{hosts[rank], f.Info.Name}]}})
		}
		firstPair := map[[2]int]int{}
		for rank := range len(roles) - 1 {
			from, to := &roles[rank].Timing, &roles[rank+1].Timing
			pair := [2]int{from.DeviceBy, to.DeviceBy}
			if _, seen := firstPair[pair]; !seen {
				firstPair[pair], to.Echoes = rank, true
			}
			from.ChannelBy = firstPair[pair]
		}
		for _, r := range roles {
			w.timings = append(w.timings, r.Timing)
		}
		return roles, nil
	})
	if err != nil {
		return err
	}
	rank := w.group.Rank()
	w.self = plan.Rank{Budget: roles[rank].Budget, Info: mine.Info, Footprint: mine.Footprint}
	w.self.Budget.Enforce()
	w.timing = roles[rank].Timing
	return nil
}

func (w *worker[T]) warn(format string, args ...any) {
	w.warnings = append(w.warnings, fmt.Sprintf(format, args...))
}

// limitBySource bounds the memory with which the device skips zeros in the layers that it holds.
func (w *worker[T]) limitBySource(bytes float64) {
	if device, ok := w.device.(stage.RowKernel); ok {
		device.LimitBySource(bytes)
	}
}

// setThreads also frees what the device's jobs so far have left behind.
func (w *worker[T]) setThreads(n int) {
	if sized, ok := w.device.(stage.Sized); ok && n > 0 {
		sized.SetThreads(n)
	}
}
