package libmpi

/*
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stddef.h>

// parameter calls fi_param_get for one of libfabric's own strings. It returns 1 if that can't be found.
static int parameter(const char *name, char **value) {
    // Open MPI's plug-ins keep libfabric's names to themselves.
    void *library = dlopen("libfabric.so.1", RTLD_LAZY | RTLD_NOLOAD);
    int (*get)(void *, const char *, void *) = dlsym(library ? library : RTLD_DEFAULT, "fi_param_get");
    int code = get ? get(NULL, name, value) : 1;
    if (library) dlclose(library);
    return code;
}
*/
import "C"

// No setting turns libfabric's registration cache off on every provider:
//
//   - Omni-Path overrides FI_MR_CACHE_MAX_COUNT=0 (prov/opx/src/fi_opx_tid_cache.c), and with
//     CUDA or ROCm it keeps shm and EFA from opening (src/hmem_ipc_cache.c).
//   - FI_MR_CACHE_MONITOR=disabled keeps Omni-Path from opening (the same file).
//   - Open MPI puts its hooks in libc in the place of whichever monitor was chosen
//     (opal_common_ofi_export_memory_monitor, and ofi_monitor_import in util_mem_monitor.c).
//
// So Millrace sets nothing, and stages buffers unless the cache is certain to be safe or absent.

import (
	"slices"
	"syscall"
	"unsafe"
)

// A fabric is what libfabric has read from the environment and from the site's libfabric.conf.
type fabric struct{ provider, monitor string }

// startedFabric reports whether the MPI that has started may be using libfabric, and with what settings.
func startedFabric() (f fabric, used bool) {
	if isOpenMPI() && !usesComponent("mtl_ofi", "btl_ofi", "btl_usnic") {
		return f, false
	}
	get := func(name string) (string, C.int) {
		var value *C.char
		text := []byte(name + "\x00")
		code := C.parameter((*C.char)(unsafe.Pointer(&text[0])), &value) //nolint:gocritic // it misreads the code that cgo generates
		return C.GoString(value), code
	}
	var code C.int
	f.provider, _ = get("provider")
	switch f.monitor, code = get("mr_cache_monitor"); code {
	case -C.int(syscall.ENOENT): // it defines its parameters when it is first called
		return f, false
	case 1: // an MPI may have it built in, and hidden
		return f, isOpenMPI() || hasNetmod("ofi")
	}
	return f, true
}

// mayKeepStalePages reports whether a provider may cache memory, and learn only from libc that it was freed.
func (f fabric) mayKeepStalePages() bool {
	// These register nothing, or have a cache that is UCX's or that the kernel keeps right.
	withoutCache := []string{"tcp", "sockets", "udp", "shm", "ucx", "mlx", "psm2"}
	if !hasRDMA() || slices.Contains(withoutCache, f.provider) {
		return false
	}
	// A libfabric that does not know a monitor's name takes its default, which may be the hooks.
	watchedByKernel := f.monitor == "userfaultfd" || f.monitor == "kdreg2" && hasDevice("dev/kdreg2")
	return isOpenMPI() || !watchedByKernel
}

func fabricMayKeepStalePages() bool {
	f, used := startedFabric()
	return used && f.mayKeepStalePages()
}
