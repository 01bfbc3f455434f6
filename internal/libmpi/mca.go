package libmpi

/*
#include <stddef.h>
#include <stdint.h>

// storage returns where Open MPI keeps the value of a parameter, or NULL if no open component has it.
static int *storage(uintptr_t find_by_name, uintptr_t get_value, const char *name, int *source) {
    int index, *value = NULL;
    if (((int (*)(const char *, int *))find_by_name)(name, &index)) return NULL;
    return ((int (*)(int, void *, int *, const char **))get_value)(index, &value, source, NULL) ? NULL : value;
}
*/
import "C"

// The parameters and components of an Open MPI that has started; see opal/mca/base/mca_base_var.h.

import "unsafe"

// liveParameter returns an integer parameter, and whether it has its default. It is nil if no open component has it.
func liveParameter(name string) (value *C.int, isDefault bool) {
	find, get := symbol("mca_base_var_find_by_name"), symbol("mca_base_var_get_value")
	if find == 0 || get == 0 {
		return nil, false
	}
	var source C.int
	text := []byte(name + "\x00")
	value = C.storage(C.uintptr_t(find), C.uintptr_t(get), (*C.char)(unsafe.Pointer(&text[0])), &source)
	return value, source == 0
}

// usesComponent reports whether Open MPI has kept open any of some components, such as "btl_tcp".
func usesComponent(names ...string) bool {
	for _, name := range names {
		if version, _ := liveParameter(name + "_major_version"); version != nil {
			return true
		}
	}
	return false
}

func (p Process) mayUseTCP() bool {
	return usesComponent("btl_tcp") && (p.severalHosts || !usesComponent("btl_vader", "btl_sm"))
}

// startNoRDMA keeps this process from asking a sender to put, and from inviting a
// receiver to get. It still serves a peer that does either, so no other rank need know.
//
// pml/ob1 reads the limit for each message, in pml_ob1_rdma.c, but MPI_T won't write it.
func startNoRDMA() error {
	limit, isDefault := liveParameter("pml_ob1_max_rdma_per_request")
	if limit == nil || !isDefault {
		return errLeftAlone
	}
	*limit = 0
	return nil
}
