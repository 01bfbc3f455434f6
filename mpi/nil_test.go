package mpi_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/millrace-hpc/millrace/mpi"
)

// A rank that is left out of a communicator or a grid gets a nil one.
func TestNilHandles(t *testing.T) {
	var (
		comm    *mpi.Comm
		cart    *mpi.Cart
		request *mpi.Request
		message *mpi.Message
		shared  *mpi.Window[int]
		remote  *mpi.RemoteWindow[int]
	)
	require.Equal(t, mpi.Undefined, cart.Rank())
	require.Zero(t, cart.Size())
	require.ErrorIs(t, cart.Barrier(), mpi.ErrComm)
	require.ErrorIs(t, mpi.Send(comm, []int{1}, 0, 0), mpi.ErrComm)
	require.ErrorIs(t, mpi.Allreduce(comm, []int{1}, []int{0}, mpi.Sum), mpi.ErrComm)
	require.ErrorIs(t, errOf(request.Wait(t.Context())), mpi.ErrArg)
	require.Error(t, errOf(mpi.Imrecv(message, []int{0})))
	require.Error(t, shared.Sync())
	require.Error(t, remote.LockAll())
	for _, free := range []func() error{comm.Free, cart.Free, request.Free, shared.Free, remote.Free} {
		require.NoError(t, free())
	}
}

func TestNilContext(t *testing.T) {
	onRanks(t, 1, func(_ context.Context, t *testing.T, c *mpi.Comm) {
		var none context.Context
		sent := must(mpi.Isend(c, []int{1}, mpi.ProcNull, 0))(t)
		require.ErrorIs(t, errOf(mpi.Recv(none, c, []int{0}, 0, 0)), mpi.ErrArg)
		require.ErrorIs(t, errOf(c.Mprobe(none, 0, 0)), mpi.ErrArg)
		require.ErrorIs(t, errOf(sent.Wait(none)), mpi.ErrArg)
		require.ErrorIs(t, mpi.WaitAll(none, sent), mpi.ErrArg)
	})
}
