package bench

import (
	"context"
	"errors"
	"strconv"

	"github.com/millrace-hpc/millrace/collectives"
	"github.com/millrace-hpc/millrace/mpi"
)

// A messenger moves messages between a rank and its peer.
type messenger[T element] struct {
	send, recv func(ctx context.Context, buf []T, tag int) error
	exchange   exchange[T]
}

// An exchange has all of some messages in flight at once, and waits for them.
type exchange[T element] func(ctx context.Context, sends, recvs [][]T) error

// The tags of bw and bibw.
const windowTag, replyTag = 0, 1

func newMessenger[T element](r *run) messenger[T] {
	if r.comm != nil {
		return mpiMessenger[T](r.comm, r.peer())
	}
	return channelMessenger[T](r.group, r.peer(), max(r.Senders*r.Receivers, replyTag+1))
}

func mpiMessenger[T element](comm *mpi.Comm, peer int) messenger[T] {
	var requests []*mpi.Request
	return messenger[T]{
		send: func(_ context.Context, buf []T, tag int) error { return mpi.Send(comm, buf, peer, tag) },
		recv: func(ctx context.Context, buf []T, tag int) error {
			_, err := mpi.Recv(ctx, comm, buf, peer, tag)
			return err
		},
		exchange: func(ctx context.Context, sends, recvs [][]T) error {
			requests = requests[:0]
			for _, buf := range recvs {
				request, err := mpi.Irecv(comm, buf, peer, windowTag)
				if err != nil {
					return err
				}
				requests = append(requests, request)
			}
			for _, buf := range sends {
				request, err := mpi.Isend(comm, buf, peer, windowTag)
				if err != nil {
					return err
				}
				requests = append(requests, request)
			}
			return mpi.WaitAll(ctx, requests...)
		},
	}
}

func channelMessenger[T element](group *collectives.Group, peer, tags int) messenger[T] {
	keys := make([]collectives.Key, tags)
	for tag := range keys {
		keys[tag] = group.Key("bench/" + strconv.Itoa(tag))
	}
	send := func(ctx context.Context, buf []T, tag int) error { return collectives.Send(ctx, keys[tag], peer, buf) }
	recv := func(ctx context.Context, buf []T, tag int) error {
		_, _, err := collectives.RecvInto(ctx, keys[tag], peer, buf)
		return err
	}
	return messenger[T]{
		send: send,
		recv: recv,
		// A second goroutine stands in for MPI's requests.
		exchange: func(ctx context.Context, sends, recvs [][]T) error {
			if len(sends) == 0 || len(recvs) == 0 {
				return errors.Join(moveEach(ctx, send, sends), moveEach(ctx, recv, recvs))
			}
			sent := make(chan error)
			go func() { sent <- moveEach(ctx, send, sends) }()
			return errors.Join(moveEach(ctx, recv, recvs), <-sent)
		},
	}
}

func moveEach[T element](ctx context.Context, move func(context.Context, []T, int) error, bufs [][]T) (err error) {
	for i := 0; i < len(bufs) && err == nil; i++ {
		err = move(ctx, bufs[i], windowTag)
	}
	return err
}
