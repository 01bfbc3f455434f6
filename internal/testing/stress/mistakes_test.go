//go:build stress

package stress

import (
	"context"
	"os"
	"os/exec"
	"runtime/debug"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/require"

	"github.com/millrace-hpc/millrace/mpi"
	"github.com/millrace-hpc/millrace/mpi/mpitest"
)

// mistakeVariable names the mistake that this process is to make.
const mistakeVariable = "MILLRACE_TEST_MISTAKE"

var mistakes = map[string]struct {
	commit func()
	crash  string
}{
	"cgocheck2": {leaveGoPointerInC, "unpinned Go pointer stored into non-Go memory"},
	"checkptr":  {reachPastObject, "checkptr: unsafe.Slice result straddles"},
}

func TestMain(m *testing.M) {
	if mistake, ok := mistakes[os.Getenv(mistakeVariable)]; ok {
		mistake.commit()
		return
	}
	m.Run()
}

// The collector is not put to the test here: a bad pointer may as well hang it
// as crash it. A rank's children have its program and its environment.
func TestStressReachesEveryRank(t *testing.T) {
	mpitest.Run(t, 2, func(ctx context.Context, t *testing.T, _ *mpi.Comm) {
		require.LessOrEqual(t, debug.SetGCPercent(100), 10)
		// Go's heap is terabytes from all else, and far smaller than this margin.
		escaped = unsafe.Pointer(new([32]byte))
		require.InDelta(t, float64(uintptr(escaped)), float64(readUninitialized()), 1<<28, "malloc's blocks must point into Go's heap")

		for name, mistake := range mistakes {
			child := exec.CommandContext(ctx, os.Args[0])
			child.Env = append(os.Environ(), mistakeVariable+"="+name)
			out, err := child.CombinedOutput()
			require.Error(t, err, "%s caught nothing", name)
			require.Regexp(t, mistake.crash, string(out))
		}
	})
}
