package mpi

import (
	"context"

	"github.com/millrace-hpc/millrace/internal/libmpi"
)

// SendView is [Send] for the elements that a view picks.
func SendView[T any](c *Comm, buf []T, v View, dest, tag int) error {
	t := viewTransfer("SendView", libmpi.Send, c, bufferOf(buf), v, dest, tag)
	_, err := t.run(context.Background())
	return err
}

// RecvView is [Recv] into the elements that a view picks. It touches no others.
func RecvView[T any](ctx context.Context, c *Comm, buf []T, v View, source, tag int) (Status, error) {
	t := viewTransfer("RecvView", libmpi.Recv, c, bufferOf(buf), v, source, tag)
	return t.run(ctx)
}

// IsendView starts a [SendView]. The request owns only the elements that the view picks.
func IsendView[T any](c *Comm, buf []T, v View, dest, tag int) (*Request, error) {
	t := viewTransfer("IsendView", libmpi.Send, c, bufferOf(buf), v, dest, tag)
	return t.start()
}

// IrecvView starts a [RecvView]. The request owns only the elements that the view picks.
func IrecvView[T any](c *Comm, buf []T, v View, source, tag int) (*Request, error) {
	t := viewTransfer("IrecvView", libmpi.Recv, c, bufferOf(buf), v, source, tag)
	return t.start()
}

// SendrecvView is [Sendrecv] for the elements that two views pick, which may be of one slice.
func SendrecvView[S, R any](ctx context.Context, c *Comm, send []S, sendView View, dest, sendTag int,
	recv []R, recvView View, source, recvTag int,
) (Status, error) {
	out := viewTransfer("SendrecvView", libmpi.Send, c, bufferOf(send), sendView, dest, sendTag)
	in := viewTransfer("SendrecvView", libmpi.Recv, c, bufferOf(recv), recvView, source, recvTag)
	return sendrecv(ctx, &out, &in)
}

func viewTransfer(call string, verb libmpi.Verb, c *Comm, b *buffer, v View, peer, tag int) transfer {
	picked, err := b.pick(call, v, b.inC(), verb == libmpi.Recv)
	b.bytes = picked.Bytes
	return transfer{call: call, verb: verb, comm: c, buffer: *b, layout: picked.Layout, peer: peer, tag: tag, fault: err}
}
