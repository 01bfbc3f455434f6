//go:build !race

package mpi_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/millrace-hpc/millrace/internal/launch"
	"github.com/millrace-hpc/millrace/internal/testenv"
)

func build(t *testing.T, command ...string) {
	t.Helper()
	output, err := exec.CommandContext(t.Context(), command[0], command[1:]...).CombinedOutput()
	require.NoError(t, err, "%s", output)
}

func TestBesideOtherLanguages(t *testing.T) {
	launch.Each(t, func(t *testing.T, l launch.Launcher) {
		dir := t.TempDir()
		guest, peer, host := filepath.Join(dir, "guest"), filepath.Join(dir, "peer"), filepath.Join(dir, "host.so")
		build(t, "go", "build", "-o", guest, "./testdata/guest")
		l.Compile(t, "-o", peer, "testdata/peer.c")
		l.Compile(t, "-shared", "-fPIC", "-o", host, "testdata/host.c")
		const deferred, done = "a deferred call ran\nGo returned to main", "the peer is done"
		mixed := []string{guest, "mixed"}
		jobs := []job{
			{name: "a C rank", ranks: 1, command: mixed, others: []string{"-n", "1", peer}, once: []string{done, "a deferred call ran"}},
			{name: "C's rank 0, and more ranks than cores", ranks: 1, command: []string{peer},
				others: slices.Concat([]string{"-n", "3"}, mixed, []string{":", "-n", "1", peer}), never: []string{"leaked"}},
			{name: "no launcher", command: mixed, once: []string{deferred}},
			{name: "MPI that C started", ranks: 2, command: []string{guest, "adopt"}, everyRank: "this rank outlived MPI"},
			{name: "Main after C", ranks: 2, command: []string{guest, "adopt-in-main"}, everyRank: "Main has 2 ranks"},
			{name: "too few threads", ranks: 1, command: []string{guest, "funneled"}, status: 1, once: []string{"started without MPI_THREAD_MULTIPLE"}},
			{name: "C's errors are fatal", ranks: 1, command: []string{guest, "bad-call"}, status: anyFailure,
				once: []string{"fatal error in an MPI call from C"}, never: []string{"carried on"}},
			{name: "Main in a mixed job", ranks: 1, command: []string{peer}, others: []string{"-n", "1", must(os.Executable())(t), "program", "hello"},
				until: "start MPI with mpi.Init"},
		}
		if l.Name == "openmpi" && l.Argv[0] == "/usr/bin/mpirun.openmpi" { // which Debian's mpi4py is built for
			if exec.CommandContext(t.Context(), "/usr/bin/python3", "-c", "import mpi4py, numpy").Run() != nil {
				t.Run("mpi4py", func(t *testing.T) { testenv.Missing(t, "Debian's python3-mpi4py") })
			} else {
				jobs = append(jobs, job{name: "mpi4py, and more ranks than cores", ranks: 3, command: mixed,
					others: []string{"-n", "1", "/usr/bin/python3", "testdata/peer.py"}, once: []string{done}})
			}
		}
		for _, j := range jobs {
			j.env = []string{"HOST_LIBRARY=" + host}
			// One at a time, since C's ranks spin.
			t.Run(j.name, func(t *testing.T) { j.run(t, l) })
		}
	})
}

// No Cray or MVAPICH 2 is at hand, so MPICH plays them.
func TestVendorsLibraries(t *testing.T) {
	launch.Each(t, func(t *testing.T, l launch.Launcher) {
		if l.Name != "mpich" {
			return
		}
		root := t.TempDir()
		vendor, gtl, cray := filepath.Join(root, "vendor.so"), filepath.Join(root, "gtl/lib/libmpi_gtl_cuda.so"), filepath.Join(root, "lib")
		require.NoError(t, os.MkdirAll(filepath.Dir(gtl), 0o700))
		require.NoError(t, os.Mkdir(cray, 0o700))
		l.Compile(t, "-shared", "-fPIC", "-o", vendor, "testdata/vendor.c")
		l.Compile(t, "-shared", "-fPIC", "-o", filepath.Join(cray, "libmpi_gnu_91.so.12"), "testdata/vendor.c")
		require.NoError(t, os.WriteFile(gtl+".c", []byte("int gtl_is_here;"), 0o600))
		build(t, "cc", "-shared", "-fPIC", "-o", gtl, gtl+".c")

		isCray := []string{"VERSION=MPI VERSION    : CRAY MPICH version 8.1.28.29 (ANL base 3.4a2)", "MPICH_GPU_SUPPORT_ENABLED=1"}
		runJobs(t, l,
			job{name: "Cray's module", program: "hello", env: append(isCray, "CRAY_MPICH_DIR="+root, "CRAY_MPICH_ROOTDIR="+root), once: []string{"hello from 1"}},
			job{name: "Cray without its GTL", program: "hello", env: append(isCray, "CRAY_MPICH_DIR="+root), status: 1,
				once: []string{"set MPICH_GPU_SUPPORT_ENABLED=0"}},
			job{name: "MVAPICH 2", program: "hello", env: []string{"LD_PRELOAD=" + vendor, "VERSION=MVAPICH2 Version      :\t2.3.7"}, status: 1,
				once: []string{"set MV2_ENABLE_AFFINITY=0"}},
			job{name: "MVAPICH 3", program: "hello", env: []string{"LD_PRELOAD=" + vendor, "VERSION=MVAPICH Version      :\t3.0"}, status: 1,
				once: []string{"set MVP_ENABLE_AFFINITY=0"}},
		)
	})
}
