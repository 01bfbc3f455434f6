package libmpi

// #include "shim.h"
import "C"

// Which library is loaded, for the choice of workarounds.

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

func isOpenMPI() bool      { return loaded.Family == OpenMPIFamily }
func isMPICH40() bool      { return strings.HasPrefix(loaded.Version, "MPICH 4.0") }
func isMVAPICH2() bool     { return strings.HasPrefix(loaded.Version, "MVAPICH2") }
func isLaterMVAPICH() bool { return strings.HasPrefix(loaded.Version, "MVAPICH") && !isMVAPICH2() }

// versionOf returns the major, minor and patch version of the library, or nil if its name is another.
func versionOf(name string) []int {
	v := make([]int, 3)
	if n, _ := fmt.Sscanf(loaded.Version, name+"%d.%d.%d", &v[0], &v[1], &v[2]); n < 2 {
		return nil
	}
	return v
}

// The names with which libraries begin their versions.
const namedOpenMPI, namedMPICH, namedMVAPICH, namedIntel = "Open MPI v", "MPICH ", "MVAPICH ", "Intel(R) MPI Library "

// isBefore reports whether the library has some name, and is older than a version.
func isBefore(name string, version ...int) bool {
	v := versionOf(name)
	return v != nil && slices.Compare(v, version) < 0
}

// isFrom reports whether the library has some name, and is of a version or newer.
func isFrom(name string, version ...int) bool { return slices.Compare(versionOf(name), version) >= 0 }

// hasBadIntegerOps reports whether the library gets some reductions of integers wrong.
func hasBadIntegerOps() bool { return !isFrom(namedMPICH, 4, 1) && !isFrom(namedMVAPICH, 4, 1) }

// wholeVersion returns all that the library says of itself. Tests replace it.
var wholeVersion = func() string {
	var length C.int
	text := make([]C.char, maxText)
	C.mr_Get_library_version(&text[0], &length)
	return C.GoString(&text[0])
}

// hasNetmod reports whether an MPICH was built with a network module, "ucx" or "ofi".
func hasNetmod(name string) bool {
	return regexp.MustCompile(`Device:.*\b` + name + `\b`).MatchString(wholeVersion())
}
