package bench

import (
	"context"

	"github.com/millrace-hpc/millrace/collectives"
	"github.com/millrace-hpc/millrace/mpi"
)

// A layer is what a run needs around the calls that it measures, from package mpi or from the channel.
type layer struct {
	alloc     func(bytes int) ([]byte, error)
	free      func(buf []byte) error
	barrier   func(ctx context.Context) error
	allgather func(ctx context.Context, own, all []float64) error
}

func mpiLayer(comm *mpi.Comm) layer {
	return layer{
		alloc:     mpi.Alloc[byte],
		free:      mpi.Free[byte],
		barrier:   func(context.Context) error { return comm.Barrier() },
		allgather: func(_ context.Context, own, all []float64) error { return mpi.Allgather(comm, own, all) },
	}
}

func channelLayer(group *collectives.Group, key collectives.Key, shared bool) layer {
	return layer{
		alloc: func(bytes int) ([]byte, error) {
			if shared {
				return collectives.AllocShared[byte](group, bytes)
			}
			return make([]byte, bytes), nil
		},
		free:      func(buf []byte) error { return collectives.FreeShared(group, buf) }, // which ignores other memory
		barrier:   func(ctx context.Context) error { return collectives.Barrier(ctx, key) },
		allgather: func(ctx context.Context, own, all []float64) error { return collectives.AllGather(ctx, key, all, own) },
	}
}
