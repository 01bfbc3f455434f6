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
)

const libraryVariable = "MILLRACE_MPI_LIB"

// A Library describes the MPI in use.
type Library struct {
	Path        string
	Version     string // such as "Open MPI v4.1.4" or "MPICH 4.0.2"
	ABI         string // "Open MPI" or "MPICH"
	ThreadLevel string // "MPI_THREAD_MULTIPLE" once Main has started it, and empty before
}

// Load returns the MPI library that [Main] uses, loading it if need be, but not
// starting it. That is the file named by MILLRACE_MPI_LIB, or else the first
// that fits the launcher: one installed with the launcher that started this
// process, one installed with the mpirun on PATH, or one that the system's loader knows.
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
	if err := libmpi.Prepare(); err != nil {
		return err
	}
	if err := open(); err != nil {
		return err
	}
	if err := libmpi.Load(); err != nil {
		return fmt.Errorf("%w; set %s to the libmpi of Open MPI or of an MPICH-compatible MPI", err, libraryVariable)
	}
	return nil
})

func open() error {
	if name := os.Getenv(libraryVariable); name != "" {
		if err := libmpi.Open(name); err != nil {
			return fmt.Errorf("%w; set %s to the path of an MPI's shared library, or unset it", err, libraryVariable)
		}
		return nil
	}
	if libmpi.Resident() {
		return nil
	}
	launcher := findLauncher()
	var names []string
	for _, abi := range launcher.abis {
		names = append(names, libraryNames[abi]...)
	}
	var first error
	for _, name := range append(installedWithLaunchers(names), names...) {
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

// libraryNames are versioned, which tells the ABIs apart without loading a
// library. That matters because a loaded MPI cannot be unloaded.
var libraryNames = map[libmpi.ABI][]string{
	libmpi.OpenMPI: {"libmpi.so.40"},
	libmpi.MPICH:   {"libmpi.so.12", "libmpich.so.12", "libmpi_cray.so.12", "libmpi_gnu.so.12"},
}

// installedWithLaunchers returns the files of those names that were installed
// with the parent process, if it launched this one, or with the mpirun on PATH.
func installedWithLaunchers(names []string) (found []string) {
	var programs []string
	if Launched() {
		programs = append(programs, fmt.Sprintf("/proc/%d/exe", os.Getppid()))
	}
	if path, err := exec.LookPath("mpirun"); err == nil {
		programs = append(programs, path)
	}
	for _, program := range programs {
		program, err := filepath.EvalSymlinks(program)
		if err != nil {
			continue
		}
		prefix := filepath.Dir(filepath.Dir(program))
		for _, name := range names {
			for _, folder := range []string{"lib", "lib64", "lib/release"} {
				path := filepath.Join(prefix, folder, name)
				if _, err := os.Stat(path); err == nil && !slices.Contains(found, path) {
					found = append(found, path)
				}
			}
		}
	}
	return found
}
