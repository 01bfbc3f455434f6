package bench

import (
	"context"

	"github.com/millrace-hpc/millrace/collectives"
	"github.com/millrace-hpc/millrace/mpi"
)

func once(float64) float64         { return 1 }
func allButOwn(n float64) float64  { return (n - 1) / n }
func outAndBack(n float64) float64 { return 2 * allButOwn(n) }

// collectiveCalls is the table of collectives. As in OSU, the counts of a "v" form are all equal.
func collectiveCalls[T element]() []collectiveCall[T] {
	type (
		args    = *operands[T]
		request = *mpi.Request
	)
	const sum = collectives.Sum
	return []collectiveCall[T]{{
		name: "barrier", what: "a barrier", flow: noFlow, sizing: noData,
		blocking:    func(o args) error { return o.comm.Barrier() },
		nonblocking: func(o args) (request, error) { return o.comm.Ibarrier() },
		channel:     func(ctx context.Context, o args) error { return collectives.Barrier(ctx, o.key) },
	}, {
		name: "bcast", what: "a broadcast from rank 0", flow: bcastFlow, inPlace: true, bus: once,
		blocking:    func(o args) error { return mpi.Bcast(o.comm, o.send, root) },
		nonblocking: func(o args) (request, error) { return mpi.Ibcast(o.comm, o.send, root) },
		channel:     func(ctx context.Context, o args) error { return collectives.Broadcast(ctx, o.key, root, o.send) },
	}, {
		name: "reduce", what: "a sum onto rank 0, in place", flow: reduceFlow, sums: true, inPlace: true, bus: once,
		blocking:    func(o args) error { return mpi.Reduce(o.comm, o.send, o.recv, mpi.Sum, root) },
		nonblocking: func(o args) (request, error) { return mpi.Ireduce(o.comm, o.send, o.recv, mpi.Sum, root) },
		channel:     func(ctx context.Context, o args) error { return collectives.Reduce(ctx, o.key, root, o.send, sum) },
	}, {
		name: "allreduce", what: "a sum onto every rank, in place", flow: allreduceFlow, sums: true, inPlace: true, bus: outAndBack,
		blocking:    func(o args) error { return mpi.Allreduce(o.comm, o.send, o.recv, mpi.Sum) },
		nonblocking: func(o args) (request, error) { return mpi.Iallreduce(o.comm, o.send, o.recv, mpi.Sum) },
		channel:     func(ctx context.Context, o args) error { return collectives.AllReduce(ctx, o.key, o.send, sum) },
	}, {
		name: "scan", what: "a sum over the ranks up to each, in place", flow: scanFlow, sums: true, inPlace: true,
		blocking:    func(o args) error { return mpi.Scan(o.comm, o.send, o.recv, mpi.Sum) },
		nonblocking: func(o args) (request, error) { return mpi.Iscan(o.comm, o.send, o.recv, mpi.Sum) },
		channel:     func(ctx context.Context, o args) error { return collectives.Scan(ctx, o.key, o.send, sum) },
	}, {
		name: "exscan", what: "a sum over the ranks before each", flow: exscanFlow, sums: true,
		blocking:    func(o args) error { return mpi.Exscan(o.comm, o.send, o.recv, mpi.Sum) },
		nonblocking: func(o args) (request, error) { return mpi.Iexscan(o.comm, o.send, o.recv, mpi.Sum) },
	}, {
		name: "reduce_scatter", what: "a sum that is dealt out among the ranks, by counts", flow: reduceScatterFlow,
		sizing: wholeShares, sums: true, bus: allButOwn,
		blocking:    func(o args) error { return mpi.ReduceScatter(o.comm, o.send, o.recv, o.counts, mpi.Sum) },
		nonblocking: func(o args) (request, error) { return mpi.IreduceScatter(o.comm, o.send, o.recv, o.counts, mpi.Sum) },
		channel: func(ctx context.Context, o args) error {
			return collectives.ReduceScatter(ctx, o.key, o.recv, o.send, sum)
		},
	}, {
		name: "reduce_scatter_block", what: "a sum that is dealt out among the ranks, in equal blocks", flow: reduceScatterFlow,
		sizing: wholeShares, sums: true, bus: allButOwn,
		blocking:    func(o args) error { return mpi.ReduceScatterBlock(o.comm, o.send, o.recv, mpi.Sum) },
		nonblocking: func(o args) (request, error) { return mpi.IreduceScatterBlock(o.comm, o.send, o.recv, mpi.Sum) },
		channel: func(ctx context.Context, o args) error {
			return collectives.ReduceScatter(ctx, o.key, o.recv, o.send, sum)
		},
	}, {
		name: "gather", what: "gathering the size from each rank onto rank 0", flow: gatherFlow, spread: true, bus: allButOwn,
		blocking:    func(o args) error { return mpi.Gather(o.comm, o.send, o.recv, root) },
		nonblocking: func(o args) (request, error) { return mpi.Igather(o.comm, o.send, o.recv, root) },
		channel:     func(ctx context.Context, o args) error { return collectives.Gather(ctx, o.key, root, o.recv, o.send) },
	}, {
		name: "gatherv", what: "a gather with a count for each rank", flow: gatherFlow, spread: true, bus: allButOwn,
		blocking:    func(o args) error { return mpi.Gatherv(o.comm, o.send, o.recv, o.counts, root) },
		nonblocking: func(o args) (request, error) { return mpi.Igatherv(o.comm, o.send, o.recv, o.counts, root) },
		channel: func(ctx context.Context, o args) (err error) {
			o.returned, err = collectives.GatherV(ctx, o.key, root, o.send)
			return err
		},
	}, {
		name: "scatter", what: "sending the size from rank 0 to each rank", flow: scatterFlow, spread: true, bus: allButOwn,
		blocking:    func(o args) error { return mpi.Scatter(o.comm, o.send, o.recv, root) },
		nonblocking: func(o args) (request, error) { return mpi.Iscatter(o.comm, o.send, o.recv, root) },
		channel:     func(ctx context.Context, o args) error { return collectives.Scatter(ctx, o.key, root, o.recv, o.send) },
	}, {
		name: "scatterv", what: "a scatter with a count for each rank", flow: scatterFlow, spread: true, bus: allButOwn,
		blocking:    func(o args) error { return mpi.Scatterv(o.comm, o.send, o.counts, o.recv, root) },
		nonblocking: func(o args) (request, error) { return mpi.Iscatterv(o.comm, o.send, o.counts, o.recv, root) },
		channel: func(ctx context.Context, o args) error {
			block, err := collectives.ScatterV(ctx, o.key, root, o.parts)
			o.returned = append(o.returned[:0], block)
			return err
		},
	}, {
		name: "allgather", what: "gathering the size from each rank onto all", flow: allgatherFlow, spread: true, bus: allButOwn,
		blocking:    func(o args) error { return mpi.Allgather(o.comm, o.send, o.recv) },
		nonblocking: func(o args) (request, error) { return mpi.Iallgather(o.comm, o.send, o.recv) },
		channel:     func(ctx context.Context, o args) error { return collectives.AllGather(ctx, o.key, o.recv, o.send) },
	}, {
		name: "allgatherv", what: "an allgather with a count for each rank", flow: allgatherFlow, spread: true, bus: allButOwn,
		blocking:    func(o args) error { return mpi.Allgatherv(o.comm, o.send, o.recv, o.counts) },
		nonblocking: func(o args) (request, error) { return mpi.Iallgatherv(o.comm, o.send, o.recv, o.counts) },
		channel: func(ctx context.Context, o args) (err error) {
			o.returned, err = collectives.AllGatherV(ctx, o.key, o.send)
			return err
		},
	}, {
		name: "alltoall", what: "sending the size from each rank to each", flow: alltoallFlow, spread: true, bus: allButOwn,
		blocking:    func(o args) error { return mpi.Alltoall(o.comm, o.send, o.recv) },
		nonblocking: func(o args) (request, error) { return mpi.Ialltoall(o.comm, o.send, o.recv) },
		channel:     func(ctx context.Context, o args) error { return collectives.AllToAll(ctx, o.key, o.recv, o.send) },
	}, {
		name: "alltoallv", what: "an alltoall with a count for each rank", flow: alltoallFlow, spread: true, bus: allButOwn,
		blocking:    func(o args) error { return mpi.Alltoallv(o.comm, o.send, o.counts, o.recv, o.counts) },
		nonblocking: func(o args) (request, error) { return mpi.Ialltoallv(o.comm, o.send, o.counts, o.recv, o.counts) },
		channel: func(ctx context.Context, o args) (err error) {
			o.returned, err = collectives.AllToAllV(ctx, o.key, o.parts)
			return err
		},
	}, {
		name: "neighbor_allgather", what: "sending one block to both neighbors in a ring", flow: neighborAllgatherFlow, inRing: true,
		blocking:    func(o args) error { return mpi.NeighborAllgather(o.comm, o.send, o.recv) },
		nonblocking: func(o args) (request, error) { return mpi.IneighborAllgather(o.comm, o.send, o.recv) },
	}, {
		name: "neighbor_allgatherv", what: "a neighbor_allgather with a count for each neighbor", flow: neighborAllgatherFlow, inRing: true,
		blocking:    func(o args) error { return mpi.NeighborAllgatherv(o.comm, o.send, o.recv, o.counts) },
		nonblocking: func(o args) (request, error) { return mpi.IneighborAllgatherv(o.comm, o.send, o.recv, o.counts) },
	}, {
		name: "neighbor_alltoall", what: "sending a block of its own to each neighbor in a ring", flow: neighborAlltoallFlow, inRing: true,
		blocking:    func(o args) error { return mpi.NeighborAlltoall(o.comm, o.send, o.recv) },
		nonblocking: func(o args) (request, error) { return mpi.IneighborAlltoall(o.comm, o.send, o.recv) },
	}, {
		name: "neighbor_alltoallv", what: "a neighbor_alltoall with a count for each neighbor", flow: neighborAlltoallFlow, inRing: true,
		blocking: func(o args) error { return mpi.NeighborAlltoallv(o.comm, o.send, o.counts, o.recv, o.counts) },
		nonblocking: func(o args) (request, error) {
			return mpi.IneighborAlltoallv(o.comm, o.send, o.counts, o.recv, o.counts)
		},
	}}
}
