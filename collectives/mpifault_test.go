package collectives

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/millrace-hpc/millrace/internal/testing/launch"
	"github.com/millrace-hpc/millrace/mpi"
)

// onFaultyMPI starts the test again as some ranks, whose MPI has the faults of testdata/faulty.c.
func onFaultyMPI(t *testing.T, ranks int, main func(context.Context, *mpi.Comm) error) {
	const rankVariable, passed = "MILLRACE_TEST_FAULTY_MPI", "this rank has passed"
	if os.Getenv(rankVariable) != "" {
		mpi.Main(func(ctx context.Context, world *mpi.Comm) error {
			err := main(ctx, world)
			if err == nil {
				fmt.Println(passed)
			}
			return err
		})
	}
	pattern := "-test.run=^" + t.Name() + "$"
	launch.Each(t, func(t *testing.T, l launch.Launcher) {
		library := filepath.Join(t.TempDir(), "faulty.so")
		l.Compile(t, "-shared", "-fPIC", "-o", library, "testdata/faulty.c")
		ctx, cancel := context.WithTimeout(t.Context(), patience)
		defer cancel()
		// With one processor, an abort can't overtake a wrong delivery and hide it.
		output, err := l.Command(ctx, ranks, "env", "GOMAXPROCS=1", "LD_PRELOAD="+library, rankVariable+"=1", os.Args[0], pattern, "-test.v").CombinedOutput()
		require.NoError(t, err, "%s", output)
		require.Equal(t, ranks, strings.Count(string(output), passed), "%s", output)
	})
}

type mpiFault struct {
	name   string
	rank   int    // whose MPI fails
	length int    // of the message that it fails on, or else
	call   string // the call that fails
}

func TestMPIErrorsAbort(t *testing.T) {
	onFaultyMPI(t, 2, func(ctx context.Context, world *mpi.Comm) error {
		for _, fault := range []mpiFault{
			{name: "a receive fails late", rank: 1, length: 100_000},
			{name: "a receive fails at its start", rank: 1, call: "MPI_Irecv"},
			{name: "a probe fails", rank: 1, call: "MPI_Iprobe"},
			{name: "a send fails", rank: 0, length: 400_000},
		} {
			if err := fault.abortsChannel(ctx, world); err != nil {
				return fmt.Errorf("%s: %w", fault.name, err)
			}
		}
		return nil
	})
}

// abortsChannel has rank 0 send rank 1 the message that MPI spoils, if there is one,
// and a sound one after it. Neither may be received, and both ranks must learn why.
func (f mpiFault) abortsChannel(ctx context.Context, world *mpi.Comm) error {
	if f.call != "" && world.Rank() == f.rank {
		if err := os.Setenv("FAULTY_CALL", f.call); err != nil {
			return err
		}
	}
	g, err := Open(world, WithSharedMemory(0))
	if err != nil {
		return err
	}
	if f.length > 0 && g.Rank() == 0 {
		_ = Send(ctx, g.Key("k"), 1, bytes.Repeat([]byte{7}, f.length)) // it may or may not hear of the abort
		_ = Send(ctx, g.Key("k"), 1, []byte{7})
	}
	data, _, err := Recv[byte](ctx, g.Key("k"), 1-g.Rank())
	if err == nil {
		return fmt.Errorf("received %d bytes, of which %d are right", len(data), bytes.Count(data, []byte{7}))
	}
	for _, err := range []error{err, g.Close()} {
		abort, ok := errors.AsType[*AbortError](err)
		if !ok || abort.Rank != f.rank || !strings.Contains(err.Error(), "the data channel's MPI failed") {
			return fmt.Errorf("want an abort from rank %d, got: %w", f.rank, err)
		}
	}
	return nil
}

// Rank 0's long messages to rank 1 don't end, as if it had been stopped. They are
// more than rank 1 keeps receives posted, and yet must hold up only its own.
func TestLaggingSenderHoldsUpNoOther(t *testing.T) {
	const messages = 6
	long := func(i int) []byte { return bytes.Repeat([]byte{byte(i)}, 500_000) }
	onFaultyMPI(t, 3, func(ctx context.Context, world *mpi.Comm) error {
		t.Setenv("FAULTY_CALL", "MPI_Testsome")
		g, err := Open(world, WithSharedMemory(0))
		require.NoError(t, err)
		if g.Rank() == 0 {
			for i := range messages {
				require.NoError(t, Send(ctx, g.Key("long"), 1, long(i)))
			}
			require.NoError(t, Send(ctx, g.Key("short"), 1, []byte{0}))
		}
		require.NoError(t, world.Barrier())
		switch g.Rank() {
		case 2:
			require.NoError(t, Send(ctx, g.Key("short"), 1, []byte{2}))
		case 1:
			_, from, err := Recv[byte](ctx, g.Key("short"), AnyRank)
			require.NoError(t, err)
			require.Equal(t, 2, from)
			brief, cancel := context.WithTimeout(ctx, 20*time.Millisecond)
			defer cancel()
			_, _, err = Recv[byte](brief, g.Key("short"), 0)
			require.ErrorIs(t, err, context.DeadlineExceeded)

			require.NoError(t, os.Unsetenv("FAULTY_CALL"))
			for i := range messages {
				got, _, err := Recv[byte](ctx, g.Key("long"), 0)
				require.NoError(t, err)
				require.True(t, bytes.Equal(long(i), got))
			}
			_, _, err = Recv[byte](ctx, g.Key("short"), 0)
			require.NoError(t, err)
		}
		return g.Close()
	})
}

// Rank 2's message to rank 1 passes along no edge of the closing tree, so only the count of frames shows it.
func TestCloseWaitsForFramesInFlight(t *testing.T) {
	onFaultyMPI(t, 3, func(ctx context.Context, world *mpi.Comm) error {
		t.Setenv("FAULTY_CALL", "MPI_Testsome")
		g, err := Open(world, WithSharedMemory(0))
		require.NoError(t, err)
		if g.Rank() == 2 {
			require.NoError(t, Send(ctx, g.Key("unwanted"), 1, make([]byte, 500_000)))
		}
		require.NoError(t, world.Barrier())
		closed := make(chan error, 1)
		go func() { closed <- g.Close() }()
		select {
		case err := <-closed:
			require.FailNow(t, "Close has returned with a frame in flight", "%v", err)
		case <-time.After(200 * time.Millisecond):
		}
		require.NoError(t, world.Barrier())
		require.NoError(t, os.Unsetenv("FAULTY_CALL"))
		return <-closed
	})
}

func TestFrameLongerThanAnMPIMessage(t *testing.T) {
	cause := strings.Repeat("0123456789", 130_000) // no part of it has the length of a fault
	onFaultyMPI(t, 2, func(ctx context.Context, world *mpi.Comm) error {
		g, err := Open(world, WithSharedMemory(0))
		require.NoError(t, err)
		if g.Rank() == 0 {
			g.Abort(errors.New(cause))
		}
		_, _, err = Recv[byte](ctx, g.Key("k"), 0)
		require.True(t, strings.Contains(err.Error(), cause), "%.200s", err)
		require.Error(t, g.Close())
		return nil
	})
}
