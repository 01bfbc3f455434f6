package mpi_test

import (
	"context"
	"os"
	"path/filepath"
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
				mpi.WaitSome, mpi.TestSome, mpi.StartAll, mpi.Span, mpi.Strided, mpi.Subarray, mpi.OpenFile, mpi.SendrecvView[int, int],
				mpi.SendValue[int], mpi.IsendValue[int], mpi.RecvValue[int], mpi.BcastValue[int], mpi.ScatterValue[int], mpi.GatherValue[int], mpi.AllgatherValue[int],
				mpi.ReduceValue[int], mpi.AllreduceValue[int], mpi.ScanValue[int], mpi.ExscanValue[int],
				mpi.ReduceFunc[int], mpi.AllreduceFunc[int], mpi.ScanFunc[int], mpi.ExscanFunc[int],
				mpi.SendView[int], mpi.RecvView[int], mpi.IsendView[int], mpi.IrecvView[int],
				mpi.SendInit[int], mpi.RecvInit[int], mpi.SendInitView[int], mpi.RecvInitView[int],
				mpi.GathervAt[int], mpi.ScattervAt[int], mpi.AllgathervAt[int], mpi.AlltoallvAt[int],
				mpi.IgathervAt[int], mpi.IscattervAt[int], mpi.IallgathervAt[int], mpi.IalltoallvAt[int],
				mpi.NeighborAllgather[int], mpi.NeighborAllgatherv[int], mpi.NeighborAlltoall[int], mpi.NeighborAlltoallv[int],
				mpi.IneighborAllgather[int], mpi.IneighborAllgatherv[int], mpi.IneighborAlltoall[int], mpi.IneighborAlltoallv[int],
				mpi.SetFileView[int], mpi.ReadAt[int], mpi.ReadAtAll[int], mpi.ReadAtView[int], mpi.ReadAtAllView[int],
				mpi.WriteAt[int], mpi.WriteAtAll[int], mpi.WriteAtView[int], mpi.WriteAtAllView[int],
				mpi.AllocRemote[int], mpi.Put[int], mpi.Get[int], mpi.Accumulate[int], mpi.FetchAndOp[int], mpi.CompareAndSwap[int],
				mpi.PutView[int], mpi.GetView[int], mpi.AccumulateView[int],
			},
			Good: func(t *testing.T) []any {
				cart := must(world.CartCreate([]int{1}, nil))(t)
				c := cart.Comm
				// Whatever is zeroed, a send finds a receive and a receive finds a message.
				receive := must(mpi.Irecv(c, []int{0}, 0, 1))(t)
				must(mpi.Isend(c, []int{1}, 0, 0))(t)
				window := must(mpi.AllocShared[int](c, 1))(t)
				remote := must(mpi.AllocRemote[int](c, 1))(t)
				require.NoError(t, remote.LockAll())
				name := filepath.Join(t.TempDir(), "file")
				file := must(mpi.OpenFile(c, name, os.O_CREATE|os.O_RDWR, nil))(t)
				t.Cleanup(func() {
					receive.Cancel()
					_, _, _ = remote.UnlockAll(), remote.Free(), file.Close()
					_, _ = receive.Wait(ctx)
					_, _ = window.Free(), cart.Free() // the call may have freed one
				})
				done := must(mpi.Isend(c, []int{1}, mpi.ProcNull, 0))(t)
				return []any{
					ctx, c, cart, window, done, []*mpi.Request{done}, must(c.Mprobe(ctx, mpi.ProcNull, 0))(t), must(c.Group())(t),
					&mpi.Error{}, mpi.ErrArg, mpi.Sum, []int{1}, []bool{true}, 0, c.Handle(),
					remote, file, name, int64(0), new(int), map[string]string{}, mpi.Span(0, 1), mpi.UserOp[int]{Func: func(a, _ int) int { return a }},
					zerotest.Named("source", mpi.ProcNull), zerotest.Named("dest", mpi.ProcNull),
					zerotest.Named("Send.tag", 1), zerotest.Named("Ssend.tag", 1), zerotest.Named("sendTag", 1),
					zerotest.Named("SendView.tag", 1), zerotest.Named("SendValue.tag", 1),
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
