//go:build !race

package systemtest

import (
	"path"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-hpc/millrace/internal/testing/launch"
)

func TestInferOnTwoHosts(t *testing.T) {
	t.Parallel()
	eachMPI(t, twoHosts, func(t *testing.T, l launch.Launcher) {
		out := newOutput(t, t.TempDir())
		var hosts []string
		for _, s := range start(t, l, 4, infer(out.flag(), "--json")...).succeeds().Stages {
			hosts = append(hosts, s.Host)
			threads, err := strconv.Atoi(regexp.MustCompile(`(\d+) thread`).FindStringSubmatch(s.Device)[1])
			require.NoError(t, err)
			assert.LessOrEqual(t, threads, (runtime.NumCPU()+1)/2, "two ranks share each host's CPUs")
		}
		assert.Equal(t, []string{"host1", "host2", "host1", "host2"}, hosts)
		out.isRight()
	})
}

// These packages' own tests start their jobs on both hosts when they run there.
func TestPackagesOnTwoHosts(t *testing.T) {
	t.Parallel()
	for folder, tests := range map[string][]string{
		"collectives":      {"TestOperations", "TestKeys", "TestCancelAndAbort", "TestDeadlines"},
		"collectives/vars": {"TestOverMPI"},
		"pipeline":         {"TestOverMPI"},
	} {
		program := shared(path.Base(folder) + ".test")
		build := sync.OnceValue(func() error {
			_, err := try("go", "test", "-c", "-o", program, "./"+folder)
			return err
		})
		t.Run(path.Base(folder), func(t *testing.T) {
			t.Parallel()
			eachMPI(t, twoHosts, func(t *testing.T, l launch.Launcher) {
				pattern := "^(" + strings.Join(tests, "|") + ")$/" + l.Name
				output := must(t, "env", "-C", folder, program, "-test.v", "-test.timeout=5m", "-test.run", pattern)
				for _, test := range tests {
					assert.Contains(t, output, "--- PASS: "+test+"/"+l.Name)
				}
			}, build)
		})
	}
}
