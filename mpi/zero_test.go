package mpi_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/millrace-hpc/millrace/internal/zerotest"
	"github.com/millrace-hpc/millrace/mpi"
	"github.com/millrace-hpc/millrace/mpi/mpitest"
)

func TestZeroValues(t *testing.T) {
	mpitest.Run(t, 1, func(ctx context.Context, t *testing.T, world *mpi.Comm) {
		const endsTheProcess = "it ends the process"
		zerotest.Sweep{
			Funcs: []any{
				mpi.Load, mpi.Init, mpi.Finalize, mpi.Self, mpi.FromHandle, mpi.Launched, mpi.DimsCreate, mpi.AllocShared[int], mpi.Alloc[int], mpi.Free[int], mpi.KeepRegistrationCaches,
				mpi.Send[int], mpi.Issend[int], mpi.Isend[int], mpi.Recv[int], mpi.Irecv[int], mpi.Sendrecv[int, int],
				mpi.Ssend[int], mpi.RecvAlloc[int], mpi.Mrecv[int], mpi.Imrecv[int],
				mpi.WaitAll, mpi.WaitAny, mpi.TestAll, mpi.TestAny,
				mpi.Bcast[int], mpi.Gather[int], mpi.Gatherv[int], mpi.Scatter[int], mpi.Scatterv[int],
				mpi.Ibcast[int], mpi.Igather[int], mpi.Igatherv[int], mpi.Iscatter[int], mpi.Iscatterv[int],
				mpi.Allgather[int], mpi.Allgatherv[int], mpi.Alltoall[int], mpi.Alltoallv[int],
				mpi.Iallgather[int], mpi.Iallgatherv[int], mpi.Ialltoall[int], mpi.Ialltoallv[int],
				mpi.Reduce[int], mpi.Allreduce[int], mpi.Scan[int], mpi.Exscan[int], mpi.ReduceScatter[int], mpi.ReduceScatterBlock[int],
				mpi.Ireduce[int], mpi.Iallreduce[int], mpi.Iscan[int], mpi.Iexscan[int], mpi.IreduceScatter[int], mpi.IreduceScatterBlock[int],
			},
			Good: func(t *testing.T) []any {
				cart := must(world.CartCreate([]int{1}, nil))(t)
				c := cart.Comm
				// Whatever is zeroed, a send finds a receive and a receive finds a message.
				receive := must(mpi.Irecv(c, []int{0}, 0, 1))(t)
				must(mpi.Isend(c, []int{1}, 0, 0))(t)
				window := must(mpi.AllocShared[int](c, 1))(t)
				t.Cleanup(func() {
					receive.Cancel()
					_, _ = receive.Wait(ctx)
					_, _ = window.Free(), cart.Free() // the call may have freed one
				})
				done := must(mpi.Isend(c, []int{1}, mpi.ProcNull, 0))(t)
				return []any{
					ctx, c, cart, window, done, []*mpi.Request{done}, must(c.Mprobe(ctx, mpi.ProcNull, 0))(t), must(c.Group())(t),
					&mpi.Error{}, mpi.ErrArg, mpi.Sum, []int{1}, []bool{true}, 0, c.Handle(),
					zerotest.Named("source", mpi.ProcNull), zerotest.Named("dest", mpi.ProcNull),
					zerotest.Named("Send.tag", 1), zerotest.Named("Ssend.tag", 1), zerotest.Named("sendTag", 1),
				}
			},
			Exempt: map[string]string{"Main": endsTheProcess, "Comm.Abort": endsTheProcess, "Cart.Abort": endsTheProcess},
		}.Run(t)
	})
}

func TestRankLeftOut(t *testing.T) {
	var (
		cart    *mpi.Cart
		request *mpi.Request
	)
	require.NoError(t, cart.Free())
	require.Equal(t, mpi.Undefined, cart.Rank())
	require.Zero(t, cart.Size())
	require.ErrorIs(t, cart.Barrier(), mpi.ErrComm)
	require.ErrorIs(t, mpi.Send(nil, []int{1}, 0, 0), mpi.ErrComm)
	require.ErrorIs(t, errOf(request.Wait(t.Context())), mpi.ErrArg)
}
