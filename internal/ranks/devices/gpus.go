package devices

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/millrace-hpc/millrace/collectives"
	"github.com/millrace-hpc/millrace/gpu"
	"github.com/millrace-hpc/millrace/internal/ranks"
	"github.com/millrace-hpc/millrace/internal/stage"
	"github.com/millrace-hpc/millrace/sparse"
)

// mostOptionalRanks is how many ranks a GPU may have before those that could use
// the CPU do. A few keep it busy. More would only take turns on it, each with a
// context that costs memory, while their cores stood idle.
const mostOptionalRanks = 4

// OpenGPU returns this rank's GPU, or nil if it is to use the CPU. Every rank calls it. It fills
// in NoGPU for those that it sends to the CPU. GPUs are told apart by their IDs alone, so
// ranks in containers with host names of their own still share.
func OpenGPU[T sparse.Float](ctx context.Context, group *collectives.Group, all Inventories) (stage.Device[T], error) {
	return acquire(ctx, group, all, func(s gpu.Share) (stage.Device[T], error) {
		return gpu.Open[T](s.Device, gpu.Options{Ranks: s.Ranks})
	})
}

// acquire is OpenGPU, with the function that opens a GPU as a parameter.
//
// Whether a GPU in exclusive mode will have a rank depends on other jobs, on MPS, and on
// which ranks share a process. Only opening it tells. So ranks try the GPUs that they are
// dealt, and those that are refused are dealt again from the rest.
func acquire[Device io.Closer](ctx context.Context, group *collectives.Group, all Inventories, open func(gpu.Share) (Device, error)) (device Device, err error) {
	rank := group.Rank()
	var none Device
	var held gpu.Share
	// replace closes the old device only now that the new is open, so that no
	// other job can take an exclusive GPU in between.
	replace := func(next Device, s gpu.Share) (err error) {
		if held.Ranks > 0 {
			err = device.Close()
		}
		device, held = next, s
		return err
	}
	defer func() {
		if err != nil {
			_ = replace(none, gpu.Share{}) // its errors would only follow from err
		}
	}()

	holders := make([]bool, len(all))
	for {
		shares, complete := dealRound(all, holders)
		if !slices.ContainsFunc(shares, func(s gpu.Share) bool { return s.Ranks > 0 }) {
			return none, nil
		}
		refusal := ""
		if mine := shares[rank]; mine != held {
			next, err := open(mine)
			if errors.Is(err, gpu.ErrUnavailable) && held.Ranks == 0 && (all[rank].Optional || len(all[rank].GPUs) > 1) {
				refusal, err = err.Error(), nil
			} else if err == nil {
				err = replace(next, mine)
			}
			if err != nil {
				return device, err
			}
		}
		refusals, err := ranks.AllGather(ctx, group.Key("millrace refusals"), refusal)
		if err != nil {
			return device, err
		}
		for r, s := range shares {
			if inv := &all[r]; refusals[r] != "" {
				inv.GPUs = slices.DeleteFunc(slices.Clone(inv.GPUs), func(g gpu.ID) bool { return g == s.Device })
				inv.NoGPU, complete = refusals[r], false
			} else if s.Ranks > 0 {
				inv.GPUs, inv.NoGPU, holders[r] = []gpu.ID{s.Device}, "", true
			}
		}
		if complete {
			return device, nil
		}
	}
}

// dealRound deals the GPUs once. Ranks that must have one come first: while any of them
// is not among the holders, the others get none, and the deal may not be complete.
func dealRound(all Inventories, holders []bool) (shares []gpu.Share, complete bool) {
	needy := false
	for r, inv := range all {
		needy = needy || len(inv.GPUs) > 0 && !inv.Optional && !holders[r]
	}
	complete = true
	seen := make([][]gpu.ID, len(all))
	for r, inv := range all {
		if needy && inv.Optional && len(inv.GPUs) > 0 {
			complete = false
		} else {
			seen[r] = inv.GPUs
		}
	}

	shares = gpu.Deal(seen)
	load := map[gpu.ID]int{}
	for _, s := range shares {
		load[s.Device] = s.Ranks
	}
	for r, s := range slices.Backward(shares) {
		if all[r].Optional && !holders[r] && load[s.Device] > mostOptionalRanks {
			load[s.Device]--
			shares[r] = gpu.Share{}
			all[r].NoGPU = fmt.Sprintf("its GPU already has %d ranks", mostOptionalRanks)
		}
	}
	for r, s := range shares {
		shares[r].Ranks = load[s.Device]
	}
	return shares, complete
}
