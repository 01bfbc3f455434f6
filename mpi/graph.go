package mpi

import (
	"errors"
	"hash/fnv"
	"slices"

	"github.com/millrace-hpc/millrace/internal/libmpi"
	"github.com/millrace-hpc/millrace/internal/raw"
)

// A neighborhood is the ranks that a neighborhood collective receives from and sends to.
type neighborhood struct {
	sources, dests []int
	// arrivals, if not nil, has every all-to-all made in its nonblocking "v" form, and says
	// for which source each part that arrives is meant; see learnArrivals.
	arrivals []int
}

// DistGraphCreate returns a communicator of the same ranks, on which the
// neighborhood collectives receive from sources and send to dests, in those
// orders. A rank may appear twice, and such edges match in order. It is collective,
// and is C's MPI_Dist_graph_create_adjacent with no weights and no reordering.
//
// Every edge must be given at both its ends. Under [Main], that is checked.
func (c *Comm) DistGraphCreate(sources, dests []int) (*Comm, error) {
	const call = "DistGraphCreate"
	if c.isNull() {
		return nil, errNullComm(call)
	}
	both := slices.Concat(sources, dests)
	for _, rank := range both {
		if err := c.checkRank(call, ErrRank, "rank", rank); err != nil {
			return nil, err
		}
	}
	repeats, err := c.checkEdges(call, sources, dests)
	if err != nil {
		return nil, err
	}
	graph, err := c.derive(call, "", func(h libmpi.Handle) (libmpi.Handle, error) {
		return libmpi.DistGraph(h, convert[int32](sources), convert[int32](dests))
	})
	if graph == nil {
		return nil, err
	}
	graph.neighbors = &neighborhood{sources: both[:len(sources)], dests: both[len(sources):]}
	// MPICH makes each form of the all-to-all of the same messages, so under Init the other ranks need not change theirs.
	if err == nil && repeats && libmpi.Loaded().Family == libmpi.MPICHFamily {
		err = named(call, graph.orderRepeatedEdges())
	}
	return graph, err
}

// orderRepeatedEdges is learnArrivals for a graph. MPICH 4 reverses the edges from
// one rank in the plain all-to-all, and from 4.1 to 4.3 in the "v" form too.
func (c *Comm) orderRepeatedEdges() error {
	reverses, err := c.reversesEdges()
	if err != nil {
		return err
	}
	edgesFrom := map[int][]int{}
	for i, source := range c.neighbors.sources {
		edgesFrom[source] = append(edgesFrom[source], i)
	}
	c.neighbors.arrivals = make([]int, len(c.neighbors.sources))
	for _, edges := range edgesFrom {
		for k, i := range edges {
			if c.neighbors.arrivals[i] = i; reverses {
				c.neighbors.arrivals[i] = edges[len(edges)-1-k]
			}
		}
	}
	return nil
}

// reversesEdges tries the "v" form over two edges from this rank to itself. It involves no other rank.
func (c *Comm) reversesEdges() (bool, error) {
	const call = "DistGraphCreate"
	me, err := libmpi.InWorld(c.handle, []int32{int32(c.rank)})
	if err != nil {
		return false, during(call, err)
	}
	alone, err := libmpi.CreateGroup(c.handle, me, 0)
	if err != nil {
		return false, during(call, err)
	}
	made, err := libmpi.DistGraph(alone, []int32{0, 0}, []int32{0, 0})
	if err = errors.Join(err, libmpi.Free(alone)); err != nil {
		return false, during(call, err)
	}
	loops, err := c.session.newComm(call, made)
	if err != nil {
		return false, err
	}
	loops.neighbors = &neighborhood{sources: []int{0, 0}, dests: []int{0, 0}}
	got, ones := []int{0, 0}, []int{1, 1}
	err = await(IneighborAlltoallv(loops, []int{0, 1}, ones, got, ones))
	return got[0] == 1, errors.Join(err, loops.Free())
}

// checkEdges adds a hash of each edge at one end and takes it away at the other, which must leave nothing.
// It also reports whether any rank has a source twice. Under Init, it knows only of this rank.
func (c *Comm) checkEdges(call string, sources, dests []int) (repeats bool, err error) {
	repeats = len(slices.Compact(slices.Sorted(slices.Values(sources)))) < len(sources)
	if c.session.matchesC {
		return repeats, nil
	}
	hash := func(from, to int) uint64 {
		h := fnv.New64a()
		h.Write(raw.Bytes([]int64{int64(from), int64(to)}))
		sum := h.Sum64()
		return sum * (sum>>32 | 1) // sums of FNV alone cancel too easily
	}
	sums := make([]uint64, 2)
	balance, repeaters := &sums[0], &sums[1]
	for _, rank := range sources {
		*balance += hash(rank, c.rank)
	}
	for _, rank := range dests {
		*balance -= hash(c.rank, rank)
	}
	if repeats {
		*repeaters = 1
	}
	if err := Allreduce(c, sums, sums, Sum); err != nil {
		return false, named(call, err)
	}
	if *balance != 0 {
		return false, refuse(call, ErrTopology, "some rank has a source that lacks it among its dests, or the reverse")
	}
	return *repeaters > 0, nil
}

// Neighbors returns the ranks that the neighborhood collectives receive from and
// send to. On a [Cart], both are the rank behind and the rank ahead in each
// dimension, or [ProcNull], whose part of recv is left as it was.
func (c *Comm) Neighbors() (sources, dests []int) {
	if c.isNull() || c.neighbors == nil {
		return nil, nil
	}
	return slices.Clone(c.neighbors.sources), slices.Clone(c.neighbors.dests)
}

// NeighborAllgather sends send to each of this rank's dests, and fills recv with
// as much from each of its sources. The communicator comes from
// [Comm.DistGraphCreate] or is a [Cart]'s. The buffers may overlap.
func NeighborAllgather[T any](c *Comm, send, recv []T) error {
	return new(plan).neighborAllgather("NeighborAllgather", c, bufferOf(send), bufferOf(recv)).run()
}

// IneighborAllgather starts a [NeighborAllgather].
func IneighborAllgather[T any](c *Comm, send, recv []T) (*Request, error) {
	return new(plan).neighborAllgather("IneighborAllgather", c, bufferOf(send), bufferOf(recv)).start()
}

func (p *plan) neighborAllgather(call string, c *Comm, send, recv *buffer) *plan {
	sources, _ := p.amongNeighbors(call, libmpi.NeighborAllgather, c, send, recv)
	p.moves(len(send.bytes))
	p.holds("recv", p.Recv, sources*send.len(), "a share for each source")
	return p
}

// NeighborAllgatherv is like [NeighborAllgather], but source i gives counts[i] elements.
func NeighborAllgatherv[T any](c *Comm, send, recv []T, counts []int) error {
	return new(plan).neighborAllgatherv("NeighborAllgatherv", c, bufferOf(send), bufferOf(recv), counts).run()
}

// IneighborAllgatherv starts a [NeighborAllgatherv].
func IneighborAllgatherv[T any](c *Comm, send, recv []T, counts []int) (*Request, error) {
	return new(plan).neighborAllgatherv("IneighborAllgatherv", c, bufferOf(send), bufferOf(recv), counts).start()
}

func (p *plan) neighborAllgatherv(call string, c *Comm, send, recv *buffer, counts []int) *plan {
	sources, _ := p.amongNeighbors(call, libmpi.NeighborAllgatherv, c, send, recv)
	p.countElements(p.Send)
	p.RecvShares = p.shares("recv", p.Recv, endToEnd(counts), sources)
	return p
}

// NeighborAlltoall is like [NeighborAllgather], but cuts send into equal parts, one for each dest.
func NeighborAlltoall[T any](c *Comm, send, recv []T) error {
	return new(plan).neighborAlltoall("NeighborAlltoall", c, bufferOf(send), bufferOf(recv)).run()
}

// IneighborAlltoall starts a [NeighborAlltoall].
func IneighborAlltoall[T any](c *Comm, send, recv []T) (*Request, error) {
	return new(plan).neighborAlltoall("IneighborAlltoall", c, bufferOf(send), bufferOf(recv)).start()
}

func (p *plan) neighborAlltoall(call string, c *Comm, send, recv *buffer) *plan {
	sources, dests := p.amongNeighbors(call, libmpi.NeighborAlltoall, c, send, recv)
	n := (send.len() + recv.len()) / max(dests+sources, 1)
	p.moves(n * p.Unit)
	p.holds("send", p.Send, dests*n, "an equal share for each dest")
	p.holds("recv", p.Recv, sources*n, "an equal share for each source")
	if p.err == nil && c.neighbors.arrivals != nil {
		*p = plan{}
		return p.neighborAlltoallv(call, c, send, slices.Repeat([]int{n}, dests), recv, slices.Repeat([]int{n}, sources))
	}
	return p
}

// NeighborAlltoallv is like [NeighborAlltoall], but sends sendCounts[i] elements
// to dest i, and receives recvCounts[i] from source i.
func NeighborAlltoallv[T any](c *Comm, send []T, sendCounts []int, recv []T, recvCounts []int) error {
	return new(plan).neighborAlltoallv("NeighborAlltoallv", c, bufferOf(send), sendCounts, bufferOf(recv), recvCounts).run()
}

// IneighborAlltoallv starts a [NeighborAlltoallv].
func IneighborAlltoallv[T any](c *Comm, send []T, sendCounts []int, recv []T, recvCounts []int) (*Request, error) {
	return new(plan).neighborAlltoallv("IneighborAlltoallv", c, bufferOf(send), sendCounts, bufferOf(recv), recvCounts).start()
}

func (p *plan) neighborAlltoallv(call string, c *Comm, send *buffer, sendCounts []int, recv *buffer, recvCounts []int) *plan {
	sources, dests := p.amongNeighbors(call, libmpi.NeighborAlltoallv, c, send, recv)
	p.countElements(nil)
	p.SendShares = p.shares("send", p.Send, endToEnd(sendCounts), dests)
	p.RecvShares = p.shares("recv", p.Recv, endToEnd(recvCounts), sources)
	if p.err == nil && c.neighbors.arrivals != nil {
		meant := slices.Clone(p.RecvShares)
		for i, source := range c.neighbors.arrivals {
			at, n := meant.Of(source)
			p.RecvShares.Set(i, at, n)
		}
		p.asRequest = true
	}
	return p
}

// learnArrivals is for a grid in which the rank behind is also the rank ahead.
// What is sent ahead should arrive from behind, but Open MPI 4.1 and MPICH 4.0 swap
// the two in some forms of the all-to-all. So one form is tried, and then serves for all.
func (c *Comm) learnArrivals() error {
	n := len(c.neighbors.sources)
	meant, ones := make([]int, n), slices.Repeat([]int{1}, n)
	for i := range meant {
		meant[i] = i ^ 1
	}
	arrivals := slices.Clone(meant)
	if err := await(IneighborAlltoallv(c, meant, ones, arrivals, ones)); err != nil {
		return err
	}
	for i, source := range c.neighbors.sources {
		if source == ProcNull {
			arrivals[i] = i
		}
	}
	c.neighbors.arrivals = arrivals
	return nil
}

// amongNeighbors is begin for a neighborhood collective.
func (p *plan) amongNeighbors(call string, kind libmpi.Kind, c *Comm, send, recv *buffer) (sources, dests int) {
	p.begin(call, kind, c, send, recv)
	p.separate()
	if p.comm.neighbors == nil {
		p.refuse(ErrTopology, "the communicator has no neighbors; make one with DistGraphCreate or CartCreate")
		return 0, 0
	}
	p.neighbors = c.neighbors
	return len(c.neighbors.sources), len(c.neighbors.dests)
}
