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
	"os"
	"regexp"
	"strings"
	"unsafe"
)

// A Library is the MPI in this process.
type Library struct {
	Path    string
	Version string
	ABI     ABI
}

var loaded Library

// Loaded returns what Load loaded, or the zero Library.
func Loaded() Library { return loaded }

// Resident reports whether an MPI is in the process already: linked in, or
// brought by a preloaded profiler.
func Resident() bool { return C.mr_path() != nil }

// Open brings a library into the process.
func Open(name string) error {
	text := C.CString(name)
	defer C.free(unsafe.Pointer(text))
	C.mr_save_signals()
	defer C.mr_restore_signals()
	if complaint := C.mr_open(text); complaint != nil {
		return errors.New(C.GoString(complaint))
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

	switch {
	case symbol("ompi_mpi_comm_world") != 0:
		lib.ABI = OpenMPI
	// libmpi_abi has its maker's version string, but the constants of the MPI 5 standard ABI.
	case mpichFamily.MatchString(version) && !strings.Contains(lib.Path, "libmpi_abi"):
		lib.ABI = MPICH
	default:
		return fmt.Errorf("%s (%s) has neither Open MPI's ABI nor MPICH's", lib.Path, lib.Version)
	}
	if err := adopt(lib.ABI); err != nil {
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

// Init starts MPI for use by any thread, with errors returned and not fatal.
// Finalize must be called on the same OS thread.
func Init() error {
	var level C.int
	C.mr_save_signals()
	code := C.mr_Init_thread(nil, nil, C.int(threadMultiple), &level)
	C.mr_restore_signals()
	if code != 0 {
		return fmt.Errorf("MPI_Init_thread of %s failed with code %d", loaded.Path, code)
	}
	if int(level) < threadMultiple {
		return fmt.Errorf("%s refuses MPI_THREAD_MULTIPLE, which goroutines need: it offers level %d of %d",
			loaded.Path, level, threadMultiple)
	}
	fenceNothing()
	return errors.Join(
		replaceIntegerOps(),
		replaceFloatOps(),
		check(C.mr_Comm_set_errhandler(C.handle(World), C.handle(errorsReturn))),
		check(C.mr_Comm_set_errhandler(C.handle(Self), C.handle(errorsReturn))))
}

// Finalize shuts MPI down, after Close. It then runs the exit handlers of C,
// which Go would skip: MPICH takes leave of its launcher in one, and profilers
// write their results. Nothing is left to do but Exit.
func Finalize() error {
	if code := C.mr_Finalize(); code != 0 {
		return fmt.Errorf("MPI_Finalize failed with code %d", code)
	}
	C.mr_run_exit_handlers()
	return nil
}

// Abort asks the launcher to end every rank.
func Abort(status int) { C.mr_Abort(C.handle(World), C.int(status)) }

// Exit is how mpi.Main leaves after Finalize. A rank of mpitest replaces it, to let its test finish.
var Exit = os.Exit
