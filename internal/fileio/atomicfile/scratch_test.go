package atomicfile_test

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/millrace-hpc/millrace/internal/fileio/atomicfile"
	"github.com/millrace-hpc/millrace/internal/testing/testenv"
)

func TestScratchAvoidsATmpfs(t *testing.T) {
	const inside = "MILLRACE_TEST_TMP_IS_TMPFS"
	if os.Getenv(inside) == "" {
		if exec.Command("unshare", "--map-root-user", "--mount", "true").Run() != nil {
			testenv.Missing(t, "unshare, and the right to make a user namespace")
		}
		// The mount may hide this program, so it is run through a descriptor.
		output, err := exec.Command("unshare", "--map-root-user", "--mount", "sh", "-c",
			`exec 3<"$0" && mount -t tmpfs tmpfs /tmp && `+inside+`=1 TMPDIR= /proc/self/fd/3 -test.run="^$1$"`, os.Args[0], t.Name()).CombinedOutput()
		require.NoError(t, err, "%s", output)
		return
	}

	for variable, want := range map[string]string{"": "/var/tmp/", "/tmp": "/tmp/"} {
		t.Setenv("TMPDIR", variable)
		file, err := atomicfile.Scratch("")
		require.NoError(t, err)
		require.True(t, strings.HasPrefix(file.Name(), want), file.Name())
		require.NoFileExists(t, file.Name())
		require.NoError(t, file.Close())
	}
	t.Setenv("TMPDIR", "/tmp/missing")
	_, err := atomicfile.Scratch("")
	require.EqualError(t, err, "a scratch file in /tmp/missing: no such file or directory; TMPDIR can name another folder")
}
