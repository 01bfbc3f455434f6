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
	"regexp"
	"strings"
	"sync"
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

// Prepare applies the workarounds that must precede the loading of any library.
var Prepare = sync.OnceValue(func() error { return applyWorkarounds(beforeLoad) })

var restoresSignals bool

// saveSignals notes the process's signal handlers, for restore to put back.
func saveSignals() (restore func()) {
	if !restoresSignals {
		return func() {}
	}
	C.mr_save_signals()
	return func() { C.mr_restore_signals() }
}

// Open brings a library into the process.
func Open(name string) error {
	text := C.CString(name)
	defer C.free(unsafe.Pointer(text))
	defer saveSignals()()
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
	if err := applyWorkarounds(beforeInit); err != nil {
		return err
	}
	var level C.int
	restoreSignals := saveSignals()
	code := C.mr_Init_thread(nil, nil, C.int(threadMultiple), &level)
	restoreSignals()
	if code != 0 {
		return fmt.Errorf("MPI_Init_thread of %s failed with code %d", loaded.Path, code)
	}
	if int(level) < threadMultiple {
		return fmt.Errorf("%s refuses MPI_THREAD_MULTIPLE, which goroutines need: it offers level %d of %d",
			loaded.Path, level, threadMultiple)
	}
	return errors.Join(
		applyWorkarounds(afterInit),
		check(C.mr_Comm_set_errhandler(C.handle(World), C.handle(errorsReturn))),
		check(C.mr_Comm_set_errhandler(C.handle(Self), C.handle(errorsReturn))))
}
