package collectives

import "slices"

// Where hosts have several ranks, a large collective goes in two levels: within each
// host, and across the hosts among one rank of each. A byte then enters a host once,
// however the ranks are numbered. Each of these functions flushes.

// allReduceByHost has each host reduce-scatter its ranks' buffers. Each block is then
// all-reduced across the hosts, by the ranks that hold it, and all-gathered at home.
//
// All hosts must cut the buffer alike. So where one has more ranks than the fewest,
// each spare rank hands its buffer to another, and is sent the result.
func (c call) allReduceByHost(buf []byte, r reduction) error {
	p := c.placement
	host := c.among(p.hosts[p.own])
	index, sum := host.rank, reduction{combine: r.combine, unit: r.unit} // a mean is divided once, below
	if index >= p.fewest {
		host.Post(index%p.fewest, buf)
		if err := c.Flush(); err != nil {
			return err
		}
		return host.Recv(index%p.fewest, buf, nil)
	}
	for spare := index + p.fewest; spare < host.size; spare += p.fewest {
		if err := host.Recv(spare, buf, r.combine); err != nil {
			return err
		}
	}
	home, b := c.among(p.hosts[p.own][:p.fewest]), evenBlocks(buf, p.fewest, r.unit)
	if err := home.reduceScatterBlocks(b, sum); err != nil {
		return err
	}
	if err := c.flushed(c.among(p.across(index)).reduceSegment(everyRank, b.block(index), sum)); err != nil {
		return err
	}
	r.finish(b.block(index), c.size)
	if err := home.allGatherBlocks(b, none); err != nil {
		return err
	}
	for spare := index + p.fewest; spare < host.size; spare += p.fewest {
		host.Post(spare, buf)
	}
	return c.Flush()
}

// broadcastByHost broadcasts to a leader on each host, and from there to the rest.
// The root leads its own.
func (c call) broadcastByHost(root int, buf []byte) error {
	p := c.placement
	leaders := p.across(0)
	first := slices.IndexFunc(p.hosts, func(ranks []int) bool { return slices.Contains(ranks, root) })
	if leaders[first] = root; leaders[p.own] == c.rank {
		if err := c.among(leaders).broadcastLarge(first, buf); err != nil {
			return err
		}
	}
	return c.among(p.hosts[p.own]).broadcastLarge(slices.Index(p.hosts[p.own], leaders[p.own]), buf)
}

// allGatherByHost gathers each host's blocks at its first rank. Those all-gather, and
// broadcast the whole at home. That needs each host's blocks side by side, so unless
// they are, it is done in a copy.
func (c call) allGatherByHost(b blocks) error {
	p := c.placement
	order := slices.Concat(p.hosts...)
	byRank, byHost := []int{0}, []int{0} // bounds, in that order
	var firstOwn int
	for host, ranks := range p.hosts {
		if host == p.own {
			firstOwn = len(byRank) - 1
		}
		for _, rank := range ranks {
			byRank = append(byRank, byRank[len(byRank)-1]+len(b.block(rank)))
		}
		byHost = append(byHost, byRank[len(byRank)-1])
	}
	all, inPlace := b.bytes, slices.IsSorted(order)
	if !inPlace {
		all = c.Scratch(len(all))
	}
	home := c.among(p.hosts[p.own])
	err := home.gatherBlocks(0, blocks{bytes: all, n: home.size, bounds: byRank[firstOwn:]}, b.block(c.rank))
	if err == nil && home.rank == 0 {
		err = c.flushed(c.among(p.across(0)).allGatherBlocks(blocks{bytes: all, n: len(p.hosts), bounds: byHost}, none))
	}
	if err == nil {
		err = home.broadcastLarge(0, all)
	}
	if err == nil && !inPlace {
		for i, rank := range order {
			copy(b.block(rank), all[byRank[i]:])
		}
	}
	return err
}
