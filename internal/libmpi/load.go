package libmpi

/*
#cgo CFLAGS: -O3 -Wall
#cgo LDFLAGS: -ldl
#include <stdlib.h>
#include "shim.h"
*/
import "C"

import (
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"strings"
	"unsafe"
)

// A Library is the MPI in this process.
type Library struct {
	Path    string
	Version string
	ABI     ABI
	Family  Family
}

// A Family is the MPIs that come from one source, and so share their launchers and their faults.
type Family int

// The families.
const (
	MPICHFamily Family = iota + 1
	OpenMPIFamily
)

var loaded Library

// Loaded returns what Load loaded, or the zero Library.
func Loaded() Library { return loaded }

// Resident reports whether an MPI is in the process already: linked in, or
// brought by a preloaded profiler.
func Resident() bool { return C.mr_path() != nil }

// Prepare applies the workarounds that must precede the loading of any library. Call it once.
func Prepare(p Process) error {
	launcherName = p.Launcher
	return applyWorkarounds(p, beforeLoad)
}

var launcherName string

// Launcher returns the launcher for which the workarounds were chosen, or "" if there was none.
func Launcher() string { return launcherName }

var restoresSignals bool

func useSignalStacks() error {
	C.mr_use_signal_stacks()
	return nil
}

// saveSignals notes the process's signal handlers, for restore to put back.
func saveSignals() (restore func()) {
	if !restoresSignals {
		return func() {}
	}
	C.mr_save_signals()
	return func() { C.mr_restore_signals() }
}

func dlopen(name string) error {
	text := C.CString(name)
	defer C.free(unsafe.Pointer(text))
	defer saveSignals()()
	if complaint := C.mr_open(text); complaint != nil {
		return errors.New(C.GoString(complaint))
	}
	return nil
}

// Open brings a library into the process.
func Open(name string) error {
	if err := dlopen(name); err != nil {
		return err
	}
	if !Resident() {
		return fmt.Errorf("%s is not an MPI library: it lacks PMPI_Init_thread", name)
	}
	return nil
}

// mpichFamily matches the version strings of the libraries that follow MPICH's ABI.
var mpichFamily = regexp.MustCompile(`MPICH|MVAPICH|Intel\(R\) MPI`)

// Load binds to the resident library, and learns its ABI.
func Load() error {
	lib := Library{Path: C.GoString(C.mr_path())}
	if missing := C.mr_bind(); missing != nil {
		return fmt.Errorf("%s lacks %s, so it is not a whole MPI 3", lib.Path, C.GoString(missing))
	}
	var length C.int
	text := make([]C.char, maxText)
	C.mr_Get_library_version(&text[0], &length)
	version := C.GoString(&text[0])
	lib.Version = version[:strings.IndexAny(version+"\n", ",\n")]
	lib.Version = strings.Join(strings.Fields(strings.Replace(lib.Version, "Version:", "", 1)), " ")

	if lib.Family = MPICHFamily; strings.Contains(version, "Open MPI") || symbol("ompi_mpi_comm_world") != 0 {
		lib.Family = OpenMPIFamily
	}
	// A library with the standard ABI has its maker's version string. Those from
	// before MPI 5.0 follow drafts of it, with other constants.
	switch standardVersion := C.mr_abi_version(); {
	case standardVersion == 1:
		lib.ABI = Standard
	case standardVersion > 1 || strings.Contains(filepath.Base(lib.Path), "libmpi_abi"):
		return fmt.Errorf("%s (%s) has another version of the standard ABI than that of MPI 5.0", lib.Path, lib.Version)
	case lib.Family == OpenMPIFamily:
		lib.ABI = OpenMPI
	case mpichFamily.MatchString(version):
		lib.ABI = MPICH
	default:
		return fmt.Errorf("%s (%s) has neither Open MPI's ABI, nor MPICH's, nor the standard's", lib.Path, lib.Version)
	}
	if err := lib.ABI.adopt(); err != nil {
		return fmt.Errorf("%s: %w", lib.Path, err)
	}
	loaded = lib
	return nil
}

func symbol(name string) Handle {
	text := C.CString(name)
	defer C.free(unsafe.Pointer(text))
	return Handle(C.mr_symbol(text))
}

// MayHaveComponent reports whether the loaded Open MPI has a component, such as
// "pmix_s2", built in or as a plug-in. If its components can't be found, it may.
func MayHaveComponent(name string) bool {
	if !strings.HasPrefix(loaded.Version, "Open MPI v4") && !strings.HasPrefix(loaded.Version, "Open MPI v3") {
		return false // later versions speak only PMIx
	}
	has := func(name string) bool {
		for _, folder := range []string{"openmpi", "openmpi/lib/openmpi*"} {
			if files, _ := filepath.Glob(filepath.Join(filepath.Dir(loaded.Path), folder, "mca_"+name+".so")); len(files) > 0 {
				return true
			}
		}
		return symbol("mca_"+name+"_component") != 0
	}
	return has(name) || !has("pmix_isolated") // every build has that one
}
