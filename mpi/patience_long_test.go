//go:build long

package mpi_test

import (
	"path/filepath"
	"regexp"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/millrace-hpc/millrace/internal/testing/launch"
)

// Main's own messages are all synchronous sends, which the profiler counts.
func TestLongCircleOf64Ranks(t *testing.T) {
	const ranks, mostMessages = 64, 60
	launch.Each(t, func(t *testing.T, l launch.Launcher) {
		profiler := filepath.Join(t.TempDir(), "profiler.so")
		l.Compile(t, "-shared", "-fPIC", "-o", profiler, "testdata/profiler.c")
		runJobs(t, l, job{name: "a ring", program: "a ring", ranks: ranks, status: 1, clean: true,
			env:  []string{"LD_PRELOAD=" + profiler, "MILLRACE_DEADLOCK_TIME=1s", "MILLRACE_CLEANUP_TIME=50s"},
			once: []string{"ranks 0-63: mpi.Recv at"},
			check: func(t *testing.T, output string) {
				most, counts := 0, regexp.MustCompile(`saw (\d+) sends`).FindAllStringSubmatch(output, -1)
				for _, count := range counts {
					most = max(most, must(strconv.Atoi(count[1]))(t))
				}
				t.Logf("%d ranks reported, and the busiest sent %d messages", len(counts), most)
				require.NotEmpty(t, counts)
				require.Less(t, most, mostMessages)
			}})
	})
}
