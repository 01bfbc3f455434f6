package gpu

// A Share is a rank's part of a device.
type Share struct {
	Device ID
	// Ranks is how many ranks were dealt the device. It is zero for a rank that
	// was dealt none.
	Ranks int
}

// Deal gives each rank of a node one of the devices that it sees, so that
// devices are shared as little as they can be. seen[r] is what [Devices]
// returned on node-local rank r, or nil if that rank wants no device. Where all
// ranks see the same n devices, rank r gets device r mod n.
func Deal(seen [][]ID) []Share {
	shares := make([]Share, len(seen))
	load := map[string]int{}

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
			if load[moves[i].to.UUID] < load[moves[best].to.UUID] {
				best = i
			}
			for other, share := range shares[:rank] {
				if share.Device.UUID == moves[i].to.UUID {
					offer(other, i)
				}
			}
		}
		load[moves[best].to.UUID]++
		for i := best; i >= 0; i = moves[i].before {
			shares[moves[i].rank].Device = moves[i].to
		}
	}
	for rank := range shares {
		shares[rank].Ranks = load[shares[rank].Device.UUID]
	}
	return shares
}
