//go:build long

package mpi_test

import (
	"path/filepath"
	"testing"

	"github.com/millrace-hpc/millrace/internal/testing/launch"
)

func TestLongFinalizeOnTwoHosts(t *testing.T) {
	launch.OnHosts(t, 2, 1, func() {
		launch.Each(t, func(t *testing.T, l launch.Launcher) {
			profiler := filepath.Join(t.TempDir(), "profiler.so")
			l.Compile(t, "-shared", "-fPIC", "-o", profiler, "testdata/profiler.c")
			const warning = "MPI_Finalize hangs"
			var jobs []job
			for _, moment := range []string{"before", "after", "exit"} {
				jobs = append(jobs, job{name: "a profiler is slow: " + moment, program: "hello", ranks: 2,
					env: []string{"LD_PRELOAD=" + profiler, "SLOW=" + moment}, everyRank: "the profiler saw", never: []string{warning}})
			}
			runJobs(t, l, jobs...)
		})
	})
}
