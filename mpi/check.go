package mpi

// What the calls of this package tell the checker, under Main.

import (
	"cmp"
	"context"

	"github.com/millrace-hpc/millrace/internal/libmpi"
	"github.com/millrace-hpc/millrace/mpi/internal/checker"
)

// openLog has the checker follow a new communicator. id is given its rank 0, as a rank of the world.
func (c *Comm) openLog(id func(first int) uint64) error {
	inWorld, err := libmpi.InWorld(c.handle, []int32{0, int32((c.rank + 1) % c.size)})
	if err == nil {
		c.log = c.session.checker.Open(id(int(inWorld[0])), checkedComm{c}, int(inWorld[1]))
	}
	return err
}

// A checkedComm is a Comm as the checker sees it.
type checkedComm struct{ *Comm }

func (c checkedComm) InCollective() bool { return c.turn.taken.Load() }

func (c checkedComm) Unreceived(source, tag int) (checker.Envelope, bool) {
	if source == checker.Any {
		source = AnySource
	}
	if tag == checker.Any {
		tag = AnyTag
	}
	e, found, _ := c.Iprobe(source, tag) // a communicator that has been freed has none
	return checker.Envelope(e), found && e.Tag != c.session.meetingTag()
}

// unlogged returns c for the messages within one of its collectives, which the checker need not hear of.
// The caller holds c for as long as it uses the result.
func (c *Comm) unlogged() *Comm {
	return &Comm{session: c.session, handle: c.handle, rank: c.rank, size: c.size, predefined: true}
}

// targetOf describes a transfer to the checker.
func (c *Comm) targetOf(receives bool, peer, tag int) checker.Target {
	t := checker.Target{Log: c.log, Need: checker.Receiver, Peer: max(peer, checker.Any), Tag: max(tag, checker.Any)}
	if receives {
		t.Need = checker.Message
	}
	return t
}

// kinds describes the collectives to the checker. One is partial if it can end on some ranks before all have joined.
var kinds = [...]struct {
	name            string
	partial, uneven bool
}{
	libmpi.Barrier:            {name: "Barrier"},
	libmpi.Allgather:          {name: "Allgather"},
	libmpi.Alltoall:           {name: "Alltoall"},
	libmpi.Allreduce:          {name: "Allreduce"},
	libmpi.ReduceScatterBlock: {name: "ReduceScatterBlock"},
	libmpi.Bcast:              {name: "Bcast", partial: true},
	libmpi.Gather:             {name: "Gather", partial: true},
	libmpi.Scatter:            {name: "Scatter", partial: true},
	libmpi.Reduce:             {name: "Reduce", partial: true},
	libmpi.Scan:               {name: "Scan", partial: true},
	libmpi.Exscan:             {name: "Exscan", partial: true},
	libmpi.Gatherv:            {name: "Gatherv", partial: true, uneven: true},
	libmpi.Scatterv:           {name: "Scatterv", partial: true, uneven: true},
	libmpi.Allgatherv:         {name: "Allgatherv", partial: true, uneven: true},
	libmpi.Alltoallv:          {name: "Alltoallv", partial: true, uneven: true},
	libmpi.ReduceScatter:      {name: "ReduceScatter", partial: true, uneven: true},
	libmpi.NeighborAllgather:  {name: "NeighborAllgather", partial: true, uneven: true},
	libmpi.NeighborAllgatherv: {name: "NeighborAllgatherv", partial: true, uneven: true},
	libmpi.NeighborAlltoall:   {name: "NeighborAlltoall", partial: true, uneven: true},
	libmpi.NeighborAlltoallv:  {name: "NeighborAlltoallv", partial: true, uneven: true},
}

// note completes what the checker is told of the call.
func (p *plan) note(nonblocking bool) *checker.Call {
	kind, noted := &kinds[p.Kind], &p.noted
	if noted.Kind, noted.Partial, noted.Nonblocking = kind.name, kind.partial, nonblocking; kind.uneven {
		noted.Count = checker.Uneven
	}
	return noted
}

// account tells the checker of any uneven shares, once the call has its turn.
func (p *plan) account() {
	if p.noted.Count == checker.Uneven && p.comm.log != nil {
		p.comm.log.Account(p.flow())
	}
}

// flow returns how much this rank sends to each other, and expects from it.
func (p *plan) flow() checker.Flow {
	out, in := checker.Shares{Counts: p.SendShares.Counts()}, checker.Shares{Counts: p.RecvShares.Counts()}
	sent, received := len(p.Send)/p.Unit, len(p.Recv)/p.Unit
	switch p.Kind {
	case libmpi.Gatherv:
		out = checker.Shares{Ranks: []int{p.Root}, Each: sent}
	case libmpi.Scatterv:
		in = checker.Shares{Ranks: []int{p.Root}, Each: received}
	case libmpi.Allgatherv, libmpi.NeighborAllgatherv:
		out.Each = sent
	case libmpi.ReduceScatter:
		out, in = in, checker.Shares{Each: received}
	case libmpi.NeighborAllgather, libmpi.NeighborAlltoall:
		out.Each, in.Each = p.Count/p.Unit, p.Count/p.Unit
	}
	if p.neighbors != nil {
		out, in = out.Among(p.neighbors.dests), in.Among(p.neighbors.sources)
	}
	return checker.Flow{Rank: p.comm.rank, Size: p.comm.size, Out: out, In: in}
}

// errGaveWay is the result of a Close or a Free that the other ranks will never join.
var errGaveWay error = gaveWay{}

type gaveWay struct{}

func (gaveWay) Error() string { return "gave way, since the other ranks will never join it" }

// FollowsClosing makes it an effect; see isEffect.
func (gaveWay) FollowsClosing() {}

// meetingTag is for a communicator that the program never sees.
func (s *session) meetingTag() int { return s.maxTag }

// meetToClose is a barrier that gives way. It is made of transfers, which can be withdrawn, and
// which MPI can't take for a part of some collective that the other ranks are in instead.
func (c *Comm) meetToClose() error {
	closings, tag, peers := c.session.checker.Closings(), c.session.meetingTag(), c.unlogged()
	for step := 1; step < c.size; step *= 2 {
		if _, err := Sendrecv[byte, byte](closings, peers, nil, (c.rank+step)%c.size, tag, nil, (c.rank+c.size-step)%c.size, tag); err != nil {
			return cmp.Or(context.Cause(closings), err)
		}
	}
	return nil
}

// Closing is for a Close method of your own that waits for all the ranks of c to call it too, by other means
// than this package. Package collectives uses it. Call done when that wait is over.
//
// A rank that fails would wait in a deferred Close for ever, and never report its error. So under [Main],
// ctx ends if the other ranks will never come, and the method should then return [context.Cause].
func Closing(c *Comm) (ctx context.Context, done func()) {
	if c.isNull() || c.log == nil {
		return context.Background(), func() {}
	}
	checks := c.session.checker
	return checks.Closings(), checks.Park(context.Background(), checker.Target{Log: c.log, Need: checker.AllClosed})
}

// Waiting tells [Main] that the caller waits for ctx or for a rank of c, by other means than this package, until it
// calls done. Package collectives uses it. Main can then see a circle that runs through both kinds of wait.
// It draws no conclusion from ranks that wait for each other only in this way.
func Waiting(ctx context.Context, c *Comm, rank int) (done func()) {
	if c.isNull() || ctx == nil || rank < 0 || rank >= c.size {
		return func() {}
	}
	return c.session.checker.Park(ctx, checker.Target{Log: c.log, Need: checker.Reply, Peer: rank})
}
