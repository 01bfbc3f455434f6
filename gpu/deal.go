package gpu

import "slices"

// A Share is a rank's part of a device.
type Share struct {
	Device ID
	// Ranks is how many ranks were dealt the device. It is zero for a rank that
	// was dealt none.
	Ranks int
}

// Deal gives each rank one of the devices that it sees, so that
// devices are shared as little as they can be. seen[r] is what [Devices]
// returned on rank r, or nil if that rank wants no device. Devices are told apart
// by UUID, so the ranks may be those of one node or of many. Where all ranks see
// the same n devices, rank r gets device r mod n.
func Deal(seen [][]ID) []Share {
	shares := make([]Share, len(seen))
	holders := map[string][]int{} // the ranks on each device

	// A move puts a rank on a device. It makes room for the move at index
	// before, or is the newcomer's own if that is negative.
	type move struct {
		rank   int
		to     ID
		before int
	}
	for rank := range seen {
		// Search breadth first for the least loaded device that the newcomer can
		// reach, either directly or by making earlier ranks move along.
		var moves []move
		reached := map[string]bool{}
		offer := func(rank, before int) {
			for _, id := range seen[rank] {
				if !reached[id.UUID] {
					reached[id.UUID] = true
					moves = append(moves, move{rank, id, before})
				}
			}
		}
		offer(rank, -1)
		if len(moves) == 0 {
			continue
		}
		best := 0
		for i := 0; i < len(moves); i++ { //nolint:intrange // moves grows
			if len(holders[moves[i].to.UUID]) < len(holders[moves[best].to.UUID]) {
				best = i
			}
			for _, other := range holders[moves[i].to.UUID] {
				offer(other, i)
			}
		}
		for i := best; i >= 0; i = moves[i].before {
			m := moves[i]
			from := shares[m.rank].Device.UUID
			holders[from] = slices.DeleteFunc(holders[from], func(r int) bool { return r == m.rank })
			holders[m.to.UUID], shares[m.rank].Device = append(holders[m.to.UUID], m.rank), m.to
		}
	}
	for rank := range shares {
		shares[rank].Ranks = len(holders[shares[rank].Device.UUID])
	}
	return shares
}
