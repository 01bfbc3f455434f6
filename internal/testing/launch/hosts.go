package launch

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/millrace-hpc/millrace/internal/testing/testenv"
)

// hostsVariable is set for a test that OnHosts has started again, and for its ranks.
const hostsVariable = "MILLRACE_TEST_AMONG_HOSTS"

// OnHosts starts the calling test again among the hosts of scripts/test-hosts, and
// calls body there. Each job that body starts gives every host so many ranks in a row.
// A host passes for a machine of its own, so it is oversubscribed only if it has more ranks than cores.
//
// Call it once in a test or subtest. The test is skipped without the privilege to make hosts.
func OnHosts(t *testing.T, hosts, ranksPerHost int, body func()) {
	t.Helper()
	if os.Getenv(hostsVariable) != "" {
		body()
		return
	}
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	args := []string{strconv.Itoa(hosts), self, "-test.v", "-test.run=" + Pattern(t)}
	for _, name := range []string{"test.gocoverdir", "test.short", "test.skip"} {
		args = append(args, fmt.Sprintf("-%s=%s", name, flag.Lookup(name).Value))
	}
	if deadline, ok := t.Deadline(); ok { // it times out first, so that its output is shown
		args = append(args, fmt.Sprint("-test.timeout=", time.Until(deadline)*9/10))
	}
	cmd := exec.CommandContext(t.Context(), filepath.Join(checkout(t), "scripts/test-hosts"), args...)
	cmd.Env = append(os.Environ(), hostsVariable+"=1", fmt.Sprint("RANKS_PER_HOST=", ranksPerHost))
	output, err := cmd.CombinedOutput()
	const unprivileged, noCommand = 77, 127
	switch status := cmd.ProcessState.ExitCode(); {
	case status == unprivileged, status == noCommand:
		testenv.Missing(t, "iproute2, and the privilege to make namespaces")
	case err != nil:
		t.Fatalf("among %d hosts: %v\n%s", hosts, err, output)
	}
	t.Logf("among %d hosts:\n%s", hosts, output)
}

// checkout returns the root of the module, within which go test runs each test.
func checkout(t *testing.T) string {
	t.Helper()
	folder, err := os.Getwd()
	for ; err == nil && folder != "/"; folder = filepath.Dir(folder) {
		if _, err := os.Stat(filepath.Join(folder, "go.mod")); err == nil {
			return folder
		}
	}
	t.Fatal("the working directory is not within a checkout")
	return ""
}
