// Package launch starts jobs on each installed MPI, for tests and benchmarks.
package launch

import (
	"bytes"
	"context"
	"crypto/rand"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"
)

// A Launcher starts jobs on one MPI.
type Launcher struct {
	Name string   // "openmpi" or "mpich"
	Argv []string // the program and its flags, without the rank count; nil if not installed
	Env  []string // added to the environment

	local bool // whether its jobs stay on this host
}

// All returns a Launcher for Open MPI and one for MPICH, installed or not.
//
// Their jobs stay on this host's loopback and shared memory, unless the
// environment chooses that MPI's transports itself. MILLRACE_TEST_OPENMPI or
// MILLRACE_TEST_MPICH may hold a command to use instead, such as
// "mpirun.mpich -hosts a,b" or "srun --mpi=pmix". It is split at spaces.
var All = sync.OnceValue(func() []Launcher {
	return []Launcher{
		find("openmpi", "Open MPI", []string{
			"OMPI_ALLOW_RUN_AS_ROOT=1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1",
			"OMPI_MCA_rmaps_base_oversubscribe=1",                  // version 4
			"PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe", // version 5
		}, []string{
			"OMPI_MCA_pml=ob1", "OMPI_MCA_btl=self,vader", "OMPI_MCA_osc=^ucx", "OMPI_MCA_oob_tcp_if_include=lo",
		}),
		find("mpich", "HYDRA", nil, []string{"HYDRA_IFACE=lo", "UCX_TLS=self,sm"}),
	}
})

// find looks for Debian's name, and then for a plain mpirun whose version holds the mark.
func find(name, mark string, env, localEnv []string) Launcher {
	env = slices.DeleteFunc(env, isSet) // test hosts have a mapping of their own
	if argv := strings.Fields(os.Getenv("MILLRACE_TEST_" + strings.ToUpper(name))); len(argv) > 0 {
		return Launcher{Name: name, Argv: argv, Env: env}
	}
	l := Launcher{Name: name, Env: env, local: !slices.ContainsFunc(localEnv, isSet)}
	if l.local {
		l.Env = slices.Concat(env, localEnv)
	}
	if path, err := exec.LookPath("mpirun." + name); err == nil {
		l.Argv = []string{path}
	} else if version, _ := exec.Command("mpirun", "--version").Output(); bytes.Contains(version, []byte(mark)) {
		l.Argv = []string{"mpirun"}
	}
	return l
}

func isSet(setting string) bool {
	name, _, _ := strings.Cut(setting, "=")
	return os.Getenv(name) != ""
}

// Installed reports whether the launcher can be used.
func (l Launcher) Installed() bool { return l.Argv != nil }

// Command returns the command that runs a program on some ranks. When ctx ends,
// the launcher is told to end its ranks, and killed if it has not in five seconds.
func (l Launcher) Command(ctx context.Context, ranks int, program string, args ...string) *exec.Cmd {
	args = slices.Concat(l.Argv[1:], []string{"-n", strconv.Itoa(ranks), program}, args)
	cmd := exec.CommandContext(ctx, l.Argv[0], args...)
	cmd.Env = append(os.Environ(), l.Env...)
	if l.local {
		// Jobs of Open MPI 4 otherwise share a folder, which one may remove as another starts.
		cmd.Env = append(cmd.Env, "OMPI_MCA_orte_top_session_dir="+filepath.Join(os.TempDir(), "ompi."+rand.Text()[:8]))
	}
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	cmd.WaitDelay = 5 * time.Second
	return cmd
}
