//go:build long

package mpi_test

import (
	"context"
	"runtime/debug"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/millrace-hpc/millrace/internal/libmpi"
	"github.com/millrace-hpc/millrace/mpi"
)

// hugeBytes would be 8 if it were cut to 32 bits.
const hugeBytes = 1<<32 + 8

func TestLongHugeMessages(t *testing.T) {
	onRanks(t, 2, func(ctx context.Context, t *testing.T, c *mpi.Comm) {
		defer debug.FreeOSMemory()
		buf := make([]byte, hugeBytes)
		marks := []int{0, 1<<30 - 1, 1 << 31, 1<<32 - 1, hugeBytes - 1}
		set := func(value byte) {
			for _, i := range marks {
				buf[i] = value
			}
		}
		holds := func(value byte) {
			t.Helper()
			for _, i := range marks {
				require.Equal(t, value, buf[i], "byte %d", i)
			}
		}

		if c.Rank() == 0 {
			set(1)
			require.NoError(t, mpi.Send(c, buf, 1, 0))
		} else {
			require.Equal(t, hugeBytes, must(c.Probe(ctx, 0, 0))(t).Bytes)
			require.Equal(t, hugeBytes, must(mpi.Recv(ctx, c, buf, 0, 0))(t).Count)
		}
		holds(1)
		set(byte(2 + c.Rank()))
		require.NoError(t, mpi.Bcast(c, buf, 1))
		holds(3)
		require.NoError(t, mpi.Allreduce(c, buf, buf, mpi.Sum))
		holds(6)

		const half = hugeBytes / 2
		mine := buf[c.Rank()*half:][:half]
		mine[half-1] = byte(10 + c.Rank())
		require.NoError(t, mpi.Allgather(c, mine, buf))
		require.Equal(t, []byte{10, 11}, []byte{buf[half-1], buf[hugeBytes-1]})
	})
}

func TestLongHugeShares(t *testing.T) {
	onRanks(t, 2, func(_ context.Context, t *testing.T, c *mpi.Comm) {
		const far = 1<<31 + 5
		all := must(mpi.Alloc[byte](far + 1))(t) // few of its pages are ever touched
		err := mpi.AlltoallvAt(c, []byte{byte(1 + c.Rank())}, []int{1, 1}, []int{0, 0}, all, []int{1, 1}, []int{far, 0})
		if libmpi.HasLargeCounts() {
			require.NoError(t, err)
			require.Equal(t, []byte{1, 2}, []byte{all[far], all[0]})
		} else {
			require.ErrorIs(t, err, mpi.ErrCount)
		}
		require.NoError(t, mpi.Free(all))
	})
}
