package libmpi

// RDMA needs memory to be registered with the network card, which is slow. So
// libraries keep a buffer registered after its transfer, until they see libc's
// munmap or madvise called on it. Go gives pages back with system calls of its
// own, which they never see. When Go uses those addresses again, the card reads
// and writes the old physical pages, and nothing reports an error.
//
// Caches that the kernel keeps right need no switch: those of XPMEM and PSM2,
// and PSM3's default. libfabric's has none that is certain; see libfabric.go.

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// A cacheSwitch turns one registration cache off.
type cacheSwitch struct {
	setting
	// present reports whether the cache may be used here. If nil, it may.
	present func() bool
	// safe reports whether a value that the user chose, in lower case, is safe too.
	safe func(value string) bool
	// checkOnly leaves the library's default alone, since the other switches make it moot.
	checkOnly bool
}

var cacheSwitches = []cacheSwitch{
	// UCX has had one cache for all transports since 1.13 (ucp/core/ucp_context.c).
	// Older versions have one in each transport (uct/ib/base/ib_md.c, uct/sm/scopy/knem/knem_md.c), and 1.13 has both.
	{setting: ucx("RCACHE_ENABLE", "n"), safe: isNo},
	{setting: ucx("IB_REG_METHODS", "direct", "REG_METHODS"), present: hasInfiniBand,
		safe: func(methods string) bool { return !strings.Contains(methods, "rcache") }},
	{setting: ucx("KNEM_RCACHE", "n", "RCACHE"), present: hasKNEM, safe: isNo},

	// opal/mca/rcache/grdma keeps registrations if either of these is on.
	{setting: mca("mpi_leave_pinned", "0", "opal_leave_pinned"), present: isOpenMPI, safe: isNo},
	{setting: mca("mpi_leave_pinned_pipeline", "0", "opal_leave_pinned_pipeline"), present: isOpenMPI, safe: isNo, checkOnly: true},

	// The ch3 device of MVAPICH 2, and of 3 and later (mrail/src/gen2/ibv_param.c). Its ch4 device uses UCX or libfabric.
	{setting: variable("MV2_USE_LAZY_MEM_UNREGISTER", "0"), present: isMVAPICH2, safe: isNo},
	{setting: variable("MVP_USE_LAZY_MEM_UNREGISTER", "0"), present: isLaterMVAPICH, safe: isNo},
}

// root is where /sys and /dev are. Tests put a folder of their own in its place.
var root = "/"

func hasDevice(pattern string) bool {
	found, _ := filepath.Glob(filepath.Join(root, pattern)) // the pattern is valid
	return len(found) > 0
}

func hasKNEM() bool       { return hasDevice("dev/knem") }
func hasInfiniBand() bool { return hasDevice("sys/class/infiniband/*") }

// hasRDMA counts RoCE, EFA and Omni-Path, which Linux lists with InfiniBand, and Slingshot and Aries.
func hasRDMA() bool { return hasInfiniBand() || hasDevice("sys/class/cxi/*") || hasDevice("dev/kgni*") }

func isNo(value string) bool {
	return slices.Contains([]string{"0", "n", "no", "off", "f", "false", "disabled"}, value)
}

var (
	cachesAreSafe bool
	unsafeChoices []string
)

// turnCachesOff sets each switch that the user and the site have left alone.
func turnCachesOff() error {
	unsafeChoices = nil
	for _, s := range cacheSwitches {
		if s.present != nil && !s.present() {
			continue
		}
		if c, set := s.chosen(); set && !s.safe(strings.ToLower(c.value)) {
			unsafeChoices = append(unsafeChoices, c.String())
		} else if !set && !s.checkOnly {
			if err := os.Setenv(s.variables[0], s.want); err != nil {
				return err
			}
		}
	}
	cachesAreSafe = len(unsafeChoices) == 0
	return nil
}

// CacheWarning returns what to tell a user whose own settings keep a
// registration cache on, or else nothing. It is valid after Init.
func CacheWarning() string {
	if len(unsafeChoices) == 0 {
		return ""
	}
	consequence := "messages may be corrupted"
	if staging {
		consequence = "each buffer that is not from mpi.Alloc is copied through memory that is safe"
	}
	return "with " + strings.Join(unsafeChoices, " and ") + ", an RDMA registration cache stays on. That is unsafe for Go's memory, so " +
		consequence + ". Remove that setting, or accept the copies with " + workaroundsVariable + "=-registration-caches"
}
