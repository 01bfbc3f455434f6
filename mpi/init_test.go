//go:build !race

package mpi_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/millrace-hpc/millrace/internal/testing/launch"
	"github.com/millrace-hpc/millrace/internal/testing/testenv"
)

func build(t *testing.T, command ...string) {
	t.Helper()
	output, err := exec.CommandContext(t.Context(), command[0], command[1:]...).CombinedOutput()
	require.NoError(t, err, "%s", output)
}

// A mixedJob holds the programs of a job in several languages.
type mixedJob struct{ guest, peer, host string }

func buildMixedJob(t *testing.T, l launch.Launcher) mixedJob {
	dir := t.TempDir()
	m := mixedJob{filepath.Join(dir, "guest"), filepath.Join(dir, "peer"), filepath.Join(dir, "host.so")}
	build(t, "go", "build", "-o", m.guest, "./testdata/guest")
	l.Compile(t, "-o", m.peer, "testdata/peer.c")
	l.Compile(t, "-shared", "-fPIC", "-o", m.host, "testdata/host.c")
	return m
}

// run runs the jobs one at a time, since C's ranks spin.
func (m mixedJob) run(t *testing.T, l launch.Launcher, jobs []job) {
	for _, j := range jobs {
		t.Run(j.name, func(t *testing.T) {
			l := l
			l.Env = append(slices.Clip(l.Env), "HOST_LIBRARY="+m.host, "SHARED_FILE="+filepath.Join(t.TempDir(), "field"),
				"MPIR_CVAR_DEVICE_COLLECTIVES=none") // which the manual asks for, since peer.c has no threads
			j.run(t, l)
		})
	}
}

const peerIsDone = "the peer is done"

// besidePython returns a job of some Go ranks and an mpi4py rank, if that is built for this MPI.
func (m mixedJob) besidePython(t *testing.T, l launch.Launcher, ranks int) []job {
	if l.Argv[0] != "/usr/bin/mpirun.openmpi" {
		return nil
	}
	if exec.CommandContext(t.Context(), "/usr/bin/python3", "-c", "import mpi4py, numpy").Run() != nil {
		t.Run("mpi4py", func(t *testing.T) { testenv.Missing(t, "Debian's python3-mpi4py") })
		return nil
	}
	return []job{{name: "mpi4py", ranks: ranks, command: []string{m.guest, "mixed"},
		others: []string{"-n", "1", "/usr/bin/python3", "testdata/peer.py"}, once: []string{peerIsDone}}}
}

func TestBesideOtherLanguages(t *testing.T) {
	launch.Each(t, func(t *testing.T, l launch.Launcher) {
		m := buildMixedJob(t, l)
		const deferred = "a deferred call ran\nGo returned to main"
		mixed := []string{m.guest, "mixed"}
		m.run(t, l, append([]job{
			{name: "a C rank", ranks: 1, command: mixed, others: []string{"-n", "1", m.peer}, once: []string{peerIsDone, "a deferred call ran"}},
			{name: "C's rank 0, and more ranks than cores", ranks: 1, command: []string{m.peer},
				others: slices.Concat([]string{"-n", "3"}, mixed, []string{":", "-n", "1", m.peer}), never: []string{"leaked"}},
			{name: "no launcher", command: mixed, once: []string{deferred}},
			{name: "MPI that C started", ranks: 2, command: []string{m.guest, "adopt"}, everyRank: "this rank outlived MPI"},
			{name: "Main after C", ranks: 2, command: []string{m.guest, "adopt-in-main"}, everyRank: "Main has 2 ranks"},
			{name: "too few threads", ranks: 1, command: []string{m.guest, "funneled"}, status: 1, once: []string{"started without MPI_THREAD_MULTIPLE"}},
			{name: "C's errors are fatal", ranks: 1, command: []string{m.guest, "bad-call"}, status: anyFailure,
				once: []string{"fatal error in an MPI call from C"}, never: []string{"carried on"}},
			{name: "Main in a mixed job", ranks: 1, command: []string{m.peer}, others: []string{"-n", "1", must(os.Executable())(t), "program", "hello"},
				until: "start MPI with mpi.Init"},
		}, m.besidePython(t, l, 3)...))
	})
}

func TestBesideOtherLanguagesOnTwoHosts(t *testing.T) {
	launch.OnHosts(t, 2, 1, func() {
		launch.Each(t, func(t *testing.T, l launch.Launcher) {
			m := buildMixedJob(t, l)
			if l.Argv[0] == "/usr/bin/mpirun.openmpi" { // version 4 has no other windows between hosts
				l.Env = append(slices.Clip(l.Env), "OMPI_MCA_osc=ucx")
			}
			mixed, inC := []string{m.guest, "mixed"}, []string{"-n", "1", m.peer}
			jobs := append([]job{
				{name: "each program has a host", ranks: 1, command: []string{"hostname"}, others: []string{"-n", "1", "hostname"},
					once: []string{"host1\n", "host2\n"}},
				{name: "a C rank", ranks: 1, command: mixed, others: inC, once: []string{peerIsDone}},
				{name: "MPI that C started", ranks: 1, command: []string{m.guest, "adopt-mixed"}, others: inC, once: []string{peerIsDone}},
				{name: "both on each host", ranks: 2, command: []string{m.peer}, others: append([]string{"-n", "2"}, mixed...), everyRank: peerIsDone},
			}, m.besidePython(t, l, 1)...)
			// C's ranks can hang in this MPICH's MPI_Finalize. The peer is done only once every rank has passed its checks.
			if l.Argv[0] == "/usr/bin/mpirun.mpich" {
				for i := range jobs[1:] {
					jobs[1+i].until = peerIsDone
				}
			}
			m.run(t, l, jobs)
		})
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
