package mpi_test

import (
	"cmp"
	"context"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/millrace-hpc/millrace/mpi"
)

var alone = sync.OnceValues(mpi.Init)

// BenchmarkOverhead sends 8 bytes from one rank to itself, which shows what a call
// costs without a second core. It needs no launcher.
func BenchmarkOverhead(b *testing.B) {
	const window = 64
	c, err := alone()
	require.NoError(b, err)
	ctx, cancel := context.WithCancel(b.Context())
	defer cancel()
	out, in := make([]int, window), make([]int, window)
	requests := make([]*mpi.Request, 2*window)
	post := func(recv, send func(*mpi.Comm, []int, int, int) (*mpi.Request, error)) {
		for i := range window {
			requests[i], _ = recv(c, in[i:i+1], 0, 0)
		}
		for i := range window {
			requests[window+i], _ = send(c, out[i:i+1], 0, 0)
		}
	}
	loop := func(b *testing.B, messages int, step func() error) {
		for b.Loop() {
			if err := step(); err != nil {
				b.Fatal(err)
			}
		}
		b.ReportMetric(float64(b.Elapsed())/float64(b.N*messages), "ns/message")
	}
	b.Run("nonblocking", func(b *testing.B) {
		loop(b, window, func() error {
			post(mpi.Irecv[int], mpi.Isend[int])
			return mpi.WaitAll(ctx, requests...)
		})
	})
	b.Run("persistent", func(b *testing.B) {
		post(mpi.RecvInit[int], mpi.SendInit[int])
		loop(b, window, func() error { return cmp.Or(mpi.StartAll(requests...), mpi.WaitAll(ctx, requests...)) })
	})
	b.Run("allreduce", func(b *testing.B) {
		loop(b, 1, func() error { return mpi.Allreduce(c, in[:1], in[:1], mpi.Sum) })
	})
}
