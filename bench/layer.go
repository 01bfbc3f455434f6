package bench

import (
	"context"
	"errors"
	"strconv"

	"github.com/millrace-hpc/millrace/collectives"
	"github.com/millrace-hpc/millrace/mpi"
)

// A layer is what is measured. Roots are rank 0, and reductions are sums.
type layer interface {
	alloc(bytes int) ([]byte, error)
	free(buf []byte) error

	// Between a rank and its peer:
	send(ctx context.Context, buf []byte, tag int) error
	recv(ctx context.Context, buf []byte, tag int) error
	exchange(ctx context.Context, sends, recvs [][]byte) error

	barrier(ctx context.Context) error
	bcast(ctx context.Context, buf []byte) error
	reduce(ctx context.Context, buf []float32) error
	allreduce(ctx context.Context, buf []float32) error
	allgather(ctx context.Context, send, recv []byte) error
	alltoall(ctx context.Context, send, recv []byte) error
	reduceScatter(ctx context.Context, send, recv []float32) error
}

// The tags of bw and bibw.
const windowTag, replyTag = 0, 1

type mpiLayer struct {
	comm     *mpi.Comm
	peer     int
	requests []*mpi.Request
}

func (*mpiLayer) alloc(bytes int) ([]byte, error) { return mpi.Alloc[byte](bytes) }
func (*mpiLayer) free(buf []byte) error           { return mpi.Free(buf) }

func (l *mpiLayer) send(_ context.Context, buf []byte, tag int) error {
	return mpi.Send(l.comm, buf, l.peer, tag)
}

func (l *mpiLayer) recv(ctx context.Context, buf []byte, tag int) error {
	_, err := mpi.Recv(ctx, l.comm, buf, l.peer, tag)
	return err
}

func (l *mpiLayer) exchange(ctx context.Context, sends, recvs [][]byte) error {
	l.requests = l.requests[:0]
	if err := l.startAll(mpi.Irecv, recvs); err != nil {
		return err
	}
	if err := l.startAll(mpi.Isend, sends); err != nil {
		return err
	}
	return mpi.WaitAll(ctx, l.requests...)
}

func (l *mpiLayer) startAll(start func(*mpi.Comm, []byte, int, int) (*mpi.Request, error), bufs [][]byte) error {
	for _, buf := range bufs {
		r, err := start(l.comm, buf, l.peer, windowTag)
		if err != nil {
			return err
		}
		l.requests = append(l.requests, r)
	}
	return nil
}

func (l *mpiLayer) barrier(context.Context) error { return l.comm.Barrier() }

func (l *mpiLayer) bcast(_ context.Context, buf []byte) error { return mpi.Bcast(l.comm, buf, 0) }

func (l *mpiLayer) reduce(_ context.Context, buf []float32) error {
	return mpi.Reduce(l.comm, buf, buf, mpi.Sum, 0)
}

func (l *mpiLayer) allreduce(_ context.Context, buf []float32) error {
	return mpi.Allreduce(l.comm, buf, buf, mpi.Sum)
}

func (l *mpiLayer) allgather(_ context.Context, send, recv []byte) error {
	return mpi.Allgather(l.comm, send, recv)
}

func (l *mpiLayer) alltoall(_ context.Context, send, recv []byte) error {
	return mpi.Alltoall(l.comm, send, recv)
}

func (l *mpiLayer) reduceScatter(_ context.Context, send, recv []float32) error {
	return mpi.ReduceScatterBlock(l.comm, send, recv, mpi.Sum)
}

type channelLayer struct {
	group  *collectives.Group
	peer   int
	shared bool
	key    collectives.Key   // of the collectives
	tags   []collectives.Key // of messages
}

func newChannelLayer(group *collectives.Group, c Config) *channelLayer {
	l := &channelLayer{group: group, peer: peerOf(group.Rank(), group.Size()), shared: c.Shared, key: group.Key("bench")}
	for tag := range max(c.Senders*c.Receivers, replyTag+1) {
		l.tags = append(l.tags, group.Key("bench/"+strconv.Itoa(tag)))
	}
	return l
}

func (l *channelLayer) alloc(bytes int) ([]byte, error) {
	if l.shared {
		return collectives.AllocShared[byte](l.group, bytes)
	}
	return make([]byte, bytes), nil
}

func (l *channelLayer) free(buf []byte) error {
	if l.shared {
		return collectives.FreeShared(l.group, buf)
	}
	return nil
}

func (l *channelLayer) send(ctx context.Context, buf []byte, tag int) error {
	return collectives.Send(ctx, l.tags[tag], l.peer, buf)
}

func (l *channelLayer) recv(ctx context.Context, buf []byte, tag int) error {
	_, _, err := collectives.RecvInto(ctx, l.tags[tag], l.peer, buf)
	return err
}

// exchange uses a second goroutine where MPI would use requests.
func (l *channelLayer) exchange(ctx context.Context, sends, recvs [][]byte) error {
	each := func(move func(context.Context, []byte, int) error, bufs [][]byte) (err error) {
		for i := 0; i < len(bufs) && err == nil; i++ {
			err = move(ctx, bufs[i], windowTag)
		}
		return err
	}
	if len(sends) == 0 || len(recvs) == 0 {
		return errors.Join(each(l.send, sends), each(l.recv, recvs))
	}
	sent := make(chan error)
	go func() { sent <- each(l.send, sends) }()
	return errors.Join(each(l.recv, recvs), <-sent)
}

func (l *channelLayer) barrier(ctx context.Context) error { return collectives.Barrier(ctx, l.key) }

func (l *channelLayer) bcast(ctx context.Context, buf []byte) error {
	return collectives.Broadcast(ctx, l.key, 0, buf)
}

func (l *channelLayer) reduce(ctx context.Context, buf []float32) error {
	return collectives.Reduce(ctx, l.key, 0, buf, collectives.Sum)
}

func (l *channelLayer) allreduce(ctx context.Context, buf []float32) error {
	return collectives.AllReduce(ctx, l.key, buf, collectives.Sum)
}

func (l *channelLayer) allgather(ctx context.Context, send, recv []byte) error {
	return collectives.AllGather(ctx, l.key, recv, send)
}

func (l *channelLayer) alltoall(ctx context.Context, send, recv []byte) error {
	return collectives.AllToAll(ctx, l.key, recv, send)
}

func (l *channelLayer) reduceScatter(ctx context.Context, send, recv []float32) error {
	return collectives.ReduceScatter(ctx, l.key, recv, send, collectives.Sum)
}
