package mpi

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/millrace-hpc/millrace/internal/libmpi"
	"github.com/millrace-hpc/millrace/mpi/internal/launcher"
)

const libraryVariable = "MILLRACE_MPI_LIB"

// Launched reports whether mpirun, srun or the like started this process as a
// rank. It loads no MPI. A Slurm batch script or interactive shell is not a
// launcher, and a process that a rank starts is not a rank.
func Launched() bool { return launcher.Find().Name != "" }

// A Library describes the MPI in use.
type Library struct {
	Path        string
	Version     string // such as "Open MPI v4.1.4" or "MPICH 4.0.2"
	ABI         string // "Open MPI", "MPICH", or "MPI 5" for the standard's
	ThreadLevel string // "MPI_THREAD_MULTIPLE" once Main or Init has started it, and empty before
}

// Load returns the MPI library that [Main] and [Init] use, loading it if need
// be, but not starting it. That is the file named by MILLRACE_MPI_LIB, or one
// that is in the process already, or else the first that fits the launcher: one
// installed with the launcher that started this process, one installed with the
// mpirun on PATH, or one that the system's loader knows.
func Load() (Library, error) {
	if err := load(); err != nil {
		return Library{}, err
	}
	lib := libmpi.Loaded()
	described := Library{Path: lib.Path, Version: lib.Version, ABI: string(lib.ABI)}
	if running.Load() != nil {
		described.ThreadLevel = "MPI_THREAD_MULTIPLE"
	}
	return described, nil
}

var load = sync.OnceValue(func() error {
	l := launcher.Find()
	if err := libmpi.Prepare(processUnder(l)); err != nil {
		return err
	}
	if err := open(l); err != nil {
		return err
	}
	if err := libmpi.Load(); err != nil {
		return fmt.Errorf("%w; set %s to the libmpi of Open MPI or of an MPICH-compatible MPI", err, libraryVariable)
	}
	return nil
})

// processUnder returns what the workarounds need to know of a launcher.
func processUnder(l launcher.Launcher) libmpi.Process {
	return libmpi.Process{
		Launcher: l.Name, LauncherForgetsStatus: l.ForgetsStatus,
		Inherited: l.Inherited, Mark: [2]string{launcher.MarkVariable, l.Mark()},
	}
}

func open(l launcher.Launcher) error {
	if name := os.Getenv(libraryVariable); name != "" {
		if err := libmpi.Open(name); err != nil {
			return fmt.Errorf("%w; set %s to the path of an MPI's shared library, or unset it", err, libraryVariable)
		}
		return nil
	}
	if libmpi.Resident() {
		return nil
	}
	var names []string
	for _, family := range l.Families {
		names = append(names, libraryNames[family]...)
	}
	var first error
	for _, name := range candidates(l, names) {
		err := libmpi.Open(name)
		if err == nil {
			return nil
		}
		if first == nil {
			first = err
		}
	}
	return fmt.Errorf("no MPI library could be loaded, of %s (%w); install Open MPI or MPICH, or set %s to the path of its shared library",
		strings.Join(names, ", "), first, libraryVariable)
}

// libraryNames are versioned, which tells the families apart without loading a
// library. That matters because a loaded MPI cannot be unloaded. Cray adds the
// compiler and its version, MVAPICH 3 and 4 have the version 0, and Spectrum MPI is IBM's.
var libraryNames = map[libmpi.Family][]string{
	libmpi.OpenMPIFamily: {"libmpi.so.40", "libmpi_ibm.so.3"},
	libmpi.MPICHFamily: {
		"libmpi.so.12", "libmpich.so.12", "libmpi_cray.so.12", "libmpi_gnu*.so.12", "libmpi_intel.so.12", "libmpi_nvidia.so.12",
		"libmpi_amd.so.12", "libmpi_aocc.so.12", "libmpi.so.0", "libmpi_abi.so.1",
	},
}

// candidates returns the files and the names to try loading, in order.
func candidates(l launcher.Launcher, names []string) []string {
	found := installedWith(l.Daemon(), names)
	if prefix := os.Getenv("CRAY_MPICH_DIR"); prefix != "" {
		found = append(found, inFolders([]string{filepath.Join(prefix, "lib")}, names)...)
	}
	if mpirun, err := exec.LookPath("mpirun"); err == nil {
		found = append(found, installedWith(mpirun, names)...)
	}
	for _, name := range names {
		if strings.Contains(name, "*") { // the loader takes no patterns
			found = append(found, inFolders(filepath.SplitList(os.Getenv("LD_LIBRARY_PATH")), []string{name})...)
		}
		found = append(found, strings.ReplaceAll(name, "*", ""))
	}
	return found
}

// isSystems reports whether a program is the distribution's, whose libraries may be in a folder for the architecture.
func isSystems(program string) bool {
	program, _ = filepath.EvalSymlinks(program)
	return filepath.Dir(program) == "/usr/bin"
}

// installedWith returns the files of those names that are under a program's prefix.
func installedWith(program string, names []string) []string {
	program, err := filepath.EvalSymlinks(program)
	if err != nil || program == "." {
		return nil
	}
	prefix := filepath.Dir(filepath.Dir(program))
	return inFolders([]string{filepath.Join(prefix, "lib"), filepath.Join(prefix, "lib64"), filepath.Join(prefix, "lib/release")}, names)
}

func inFolders(folders, names []string) (found []string) {
	for _, name := range names {
		for _, folder := range folders {
			matches, _ := filepath.Glob(filepath.Join(folder, name)) // a folder that is no valid pattern has none
			if folder != "" {
				found = append(found, matches...)
			}
		}
	}
	return found
}

// foreignLibraryWarning returns what to say if the launcher came with a library, and another was loaded.
func foreignLibraryWarning(l launcher.Launcher, lib libmpi.Library) string {
	daemon, names := l.Daemon(), libraryNames[lib.Family]
	own := installedWith(daemon, names)
	if daemon != "" && isSystems(daemon) {
		own = append(own, inFolders([]string{"/usr/lib/*-linux-gnu"}, names)...)
	}
	folderOf := func(path string) string {
		path, _ = filepath.EvalSymlinks(path)
		return filepath.Dir(path)
	}
	if len(own) == 0 || slices.ContainsFunc(own, func(path string) bool { return folderOf(path) == folderOf(lib.Path) }) {
		return ""
	}
	return fmt.Sprintf("%s (%s) was loaded, which is not the launcher's own library, %s. Set %s to that, or use the mpirun of the one loaded",
		lib.Path, lib.Version, own[0], libraryVariable)
}

// errWrongLauncher explains a library that does not speak the launcher's protocol.
func errWrongLauncher(l launcher.Launcher, lib libmpi.Library, symptom string) error {
	own := "its own mpirun or srun --mpi=pmi2"
	if lib.Family == libmpi.OpenMPIFamily {
		own = "its own mpirun or srun --mpi=pmix"
	}
	return fmt.Errorf("%s started this job, but %s (%s) %s: start that library with %s, or set %s to the launcher's library",
		l.Name, lib.Path, lib.Version, symptom, own, libraryVariable)
}
