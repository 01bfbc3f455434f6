package topology

import (
	"errors"
	"fmt"
	"io"
	"slices"
)

// mostOptionalRanks is how many ranks a GPU may have before those that could use
// the CPU do. A few keep it busy. More would only take turns on it, each with a
// context that costs memory, while their cores stood idle.
const mostOptionalRanks = 4

// A share has the fields of gpu.Share.
type share[GPU any] = struct {
	Device GPU
	Ranks  int
}

// A Dealer opens a GPU for each rank of a group that wants one. GPUs are told apart
// by their IDs alone, so ranks in containers with host names of their own still share.
type Dealer[GPU comparable, Share ~share[GPU], Device io.Closer] struct {
	// Deal and Unavailable are gpu.Deal and gpu.ErrUnavailable.
	Deal        func([][]GPU) []Share
	Unavailable error
	Open        func(Share) (Device, error)
	// Gather returns the text that each rank gives it.
	Gather func(string) ([]string, error)
}

// Acquire returns a rank's open GPU, or the zero Device if it is to use the CPU. All
// ranks call it, with the inventories of all. It fills in NoGPU for those that it
// sends to the CPU.
//
// Whether a GPU in exclusive mode will have a rank depends on other jobs, on MPS, and on
// which ranks share a process. Only opening it tells. So ranks try the GPUs that they are
// dealt, and those that are refused are dealt again from the rest.
func (d Dealer[GPU, Share, Device]) Acquire(all []Inventory[GPU], rank int) (device Device, err error) {
	var none Device
	var held share[GPU]
	// replace closes the old device only now that the new is open, so that no
	// other job can take an exclusive GPU in between.
	replace := func(next Device, s share[GPU]) (err error) {
		if held.Ranks > 0 {
			err = device.Close()
		}
		device, held = next, s
		return err
	}
	defer func() {
		if err != nil {
			_ = replace(none, share[GPU]{}) // its errors would only follow from err
		}
	}()

	holders := make([]bool, len(all))
	for {
		shares, complete := d.dealRound(all, holders)
		if !slices.ContainsFunc(shares, func(s share[GPU]) bool { return s.Ranks > 0 }) {
			return none, nil
		}
		refusal := ""
		if mine := shares[rank]; mine != held {
			next, err := d.Open(Share(mine))
			if errors.Is(err, d.Unavailable) && held.Ranks == 0 && (all[rank].Optional || len(all[rank].GPUs) > 1) {
				refusal, err = err.Error(), nil
			} else if err == nil {
				err = replace(next, mine)
			}
			if err != nil {
				return device, err
			}
		}
		refusals, err := d.Gather(refusal)
		if err != nil {
			return device, err
		}
		for r, s := range shares {
			if inv := &all[r]; refusals[r] != "" {
				inv.GPUs = slices.DeleteFunc(slices.Clone(inv.GPUs), func(g GPU) bool { return g == s.Device })
				inv.NoGPU, complete = refusals[r], false
			} else if s.Ranks > 0 {
				inv.GPUs, inv.NoGPU, holders[r] = []GPU{s.Device}, "", true
			}
		}
		if complete {
			return device, nil
		}
	}
}

// dealRound deals the GPUs once. Ranks that must have one come first: while any of them
// is not among the holders, the others get none, and the deal may not be complete.
func (d Dealer[GPU, Share, Device]) dealRound(all []Inventory[GPU], holders []bool) (shares []share[GPU], complete bool) {
	needy := false
	for r, inv := range all {
		needy = needy || len(inv.GPUs) > 0 && !inv.Optional && !holders[r]
	}
	complete = true
	seen := make([][]GPU, len(all))
	for r, inv := range all {
		if needy && inv.Optional && len(inv.GPUs) > 0 {
			complete = false
		} else {
			seen[r] = inv.GPUs
		}
	}

	load := map[GPU]int{}
	for _, s := range d.Deal(seen) {
		s := share[GPU](s)
		shares, load[s.Device] = append(shares, s), s.Ranks
	}
	for r, s := range slices.Backward(shares) {
		if all[r].Optional && !holders[r] && load[s.Device] > mostOptionalRanks {
			load[s.Device]--
			shares[r] = share[GPU]{}
			all[r].NoGPU = fmt.Sprintf("its GPU already has %d ranks", mostOptionalRanks)
		}
	}
	for r, s := range shares {
		shares[r].Ranks = load[s.Device]
	}
	return shares, complete
}
