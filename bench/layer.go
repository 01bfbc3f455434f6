package bench

import (
	"context"
	"errors"
	"strconv"

	"github.com/millrace-hpc/millrace/collectives"
	"github.com/millrace-hpc/millrace/mpi"
)

// A layer is what is measured. Roots are rank 0, and reductions are sums.
type layer struct {
	alloc func(bytes int) ([]byte, error)
	free  func(buf []byte) error

	// Between a rank and its peer:
	send, recv func(ctx context.Context, buf []byte, tag int) error
	exchange   func(ctx context.Context, sends, recvs [][]byte) error

	barrier             func(ctx context.Context) error
	bcast               func(ctx context.Context, buf []byte) error
	reduce, allreduce   func(ctx context.Context, buf []float32) error
	allgather, alltoall func(ctx context.Context, send, recv []byte) error
	reduceScatter       func(ctx context.Context, send, recv []float32) error
}

// The tags of bw and bibw.
const windowTag, replyTag = 0, 1

func newMPILayer(comm *mpi.Comm) layer {
	peer := peerOf(comm.Rank(), max(comm.Size(), 1))
	var requests []*mpi.Request
	startAll := func(start func(*mpi.Comm, []byte, int, int) (*mpi.Request, error), bufs [][]byte) error {
		for _, buf := range bufs {
			r, err := start(comm, buf, peer, windowTag)
			if err != nil {
				return err
			}
			requests = append(requests, r)
		}
		return nil
	}
	return layer{
		alloc: mpi.Alloc[byte],
		free:  mpi.Free[byte],

		send: func(_ context.Context, buf []byte, tag int) error { return mpi.Send(comm, buf, peer, tag) },
		recv: func(ctx context.Context, buf []byte, tag int) error {
			_, err := mpi.Recv(ctx, comm, buf, peer, tag)
			return err
		},
		exchange: func(ctx context.Context, sends, recvs [][]byte) error {
			requests = requests[:0]
			if err := startAll(mpi.Irecv, recvs); err != nil {
				return err
			}
			if err := startAll(mpi.Isend, sends); err != nil {
				return err
			}
			return mpi.WaitAll(ctx, requests...)
		},

		barrier:   func(context.Context) error { return comm.Barrier() },
		bcast:     func(_ context.Context, buf []byte) error { return mpi.Bcast(comm, buf, 0) },
		reduce:    func(_ context.Context, buf []float32) error { return mpi.Reduce(comm, buf, buf, mpi.Sum, 0) },
		allreduce: func(_ context.Context, buf []float32) error { return mpi.Allreduce(comm, buf, buf, mpi.Sum) },
		allgather: func(_ context.Context, send, recv []byte) error { return mpi.Allgather(comm, send, recv) },
		alltoall:  func(_ context.Context, send, recv []byte) error { return mpi.Alltoall(comm, send, recv) },
		reduceScatter: func(_ context.Context, send, recv []float32) error {
			return mpi.ReduceScatterBlock(comm, send, recv, mpi.Sum)
		},
	}
}

func newChannelLayer(group *collectives.Group, c Config) layer {
	const sum = collectives.Sum
	peer, key := peerOf(group.Rank(), group.Size()), group.Key("bench")
	var tags []collectives.Key // the keys of messages
	for tag := range max(c.Senders*c.Receivers, replyTag+1) {
		tags = append(tags, group.Key("bench/"+strconv.Itoa(tag)))
	}
	send := func(ctx context.Context, buf []byte, tag int) error {
		return collectives.Send(ctx, tags[tag], peer, buf)
	}
	recv := func(ctx context.Context, buf []byte, tag int) error {
		_, _, err := collectives.RecvInto(ctx, tags[tag], peer, buf)
		return err
	}
	return layer{
		alloc: func(bytes int) ([]byte, error) {
			if c.Shared {
				return collectives.AllocShared[byte](group, bytes)
			}
			return make([]byte, bytes), nil
		},
		free: func(buf []byte) error { return collectives.FreeShared(group, buf) }, // which ignores other memory

		send: send,
		recv: recv,
		// A second goroutine stands in for MPI's requests.
		exchange: func(ctx context.Context, sends, recvs [][]byte) error {
			if len(sends) == 0 || len(recvs) == 0 {
				return errors.Join(moveEach(ctx, send, sends), moveEach(ctx, recv, recvs))
			}
			sent := make(chan error)
			go func() { sent <- moveEach(ctx, send, sends) }()
			return errors.Join(moveEach(ctx, recv, recvs), <-sent)
		},

		barrier:   func(ctx context.Context) error { return collectives.Barrier(ctx, key) },
		bcast:     func(ctx context.Context, buf []byte) error { return collectives.Broadcast(ctx, key, 0, buf) },
		reduce:    func(ctx context.Context, buf []float32) error { return collectives.Reduce(ctx, key, 0, buf, sum) },
		allreduce: func(ctx context.Context, buf []float32) error { return collectives.AllReduce(ctx, key, buf, sum) },
		allgather: func(ctx context.Context, src, dst []byte) error { return collectives.AllGather(ctx, key, dst, src) },
		alltoall:  func(ctx context.Context, src, dst []byte) error { return collectives.AllToAll(ctx, key, dst, src) },
		reduceScatter: func(ctx context.Context, src, dst []float32) error {
			return collectives.ReduceScatter(ctx, key, dst, src, sum)
		},
	}
}

func moveEach(ctx context.Context, move func(context.Context, []byte, int) error, bufs [][]byte) (err error) {
	for i := 0; i < len(bufs) && err == nil; i++ {
		err = move(ctx, bufs[i], windowTag)
	}
	return err
}
