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

	"github.com/stretchr/testify/require"

	"github.com/millrace-hpc/millrace/internal/launch"
	"github.com/millrace-hpc/millrace/mpi"
)

// mpiFaults are those of testdata/faulty.c, which goes by a message's length.
var mpiFaults = []struct {
	name         string
	length, rank int // the rank is the one whose MPI fails
}{
	{"a receive fails late", 100_000, 1},
	{"a receive fails at its start", 200_000, 1},
	{"a probe fails", 300_000, 1},
	{"a send fails", 400_000, 0},
}

// TestMPIErrorsAbort starts this test again as two ranks, whose MPI is faulty.
func TestMPIErrorsAbort(t *testing.T) {
	const rankVariable, passed = "MILLRACE_TEST_FAULTY_MPI", "every fault aborted the channel"
	if os.Getenv(rankVariable) != "" {
		mpi.Main(func(ctx context.Context, world *mpi.Comm) error {
			for _, fault := range mpiFaults {
				if err := sendThroughFault(ctx, world, fault.length, fault.rank); err != nil {
					return fmt.Errorf("%s: %w", fault.name, err)
				}
			}
			fmt.Println(passed)
			return nil
		})
	}
	launch.Each(t, func(t *testing.T, l launch.Launcher) {
		library := filepath.Join(t.TempDir(), "faulty.so")
		l.Compile(t, "-shared", "-fPIC", "-o", library, "testdata/faulty.c")
		ctx, cancel := context.WithTimeout(t.Context(), patience)
		defer cancel()
		// With one processor, the abort can't overtake a wrong delivery and hide it.
		cmd := l.Command(ctx, 2, "env", "GOMAXPROCS=1", "LD_PRELOAD="+library, rankVariable+"=1",
			os.Args[0], "-test.run=^TestMPIErrorsAbort$")
		output, err := cmd.CombinedOutput()
		require.NoError(t, err, "%s", output)
		require.Equal(t, 2, strings.Count(string(output), passed), "%s", output)
	})
}

// sendThroughFault has rank 0 send rank 1 a message that MPI spoils, and a sound
// one after it. Neither may be received, and both ranks must learn why.
func sendThroughFault(ctx context.Context, world *mpi.Comm, length, faultyRank int) error {
	g, err := Open(world, WithSharedMemory(0))
	if err != nil {
		return err
	}
	if g.Rank() == 0 {
		_ = Send(ctx, g.Key("k"), 1, bytes.Repeat([]byte{7}, length)) // it may or may not hear of the abort
		_ = Send(ctx, g.Key("k"), 1, []byte{7})
	}
	data, _, err := Recv[byte](ctx, g.Key("k"), 1-g.Rank())
	if err == nil {
		return fmt.Errorf("received %d bytes, of which %d are right", len(data), bytes.Count(data, []byte{7}))
	}
	for _, err := range []error{err, g.Close()} {
		abort, ok := errors.AsType[*AbortError](err)
		if !ok || abort.Rank != faultyRank || !strings.Contains(err.Error(), "the data channel's MPI failed") {
			return fmt.Errorf("want an abort from rank %d, got: %w", faultyRank, err)
		}
	}
	return nil
}
