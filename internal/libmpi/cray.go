package libmpi

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
)

// Cray MPICH keeps its GPU support in a second library, the GTL, which its
// compiler wrappers link in. Sites set this variable for every job, and
// MPI_Init then aborts in a program that lacks the GTL.
const crayGPUVariable = "MPICH_GPU_SUPPORT_ENABLED"

func isCray() bool        { return strings.Contains(loaded.Version, "CRAY MPICH") }
func wantsCrayGPUs() bool { return os.Getenv(crayGPUVariable) == "1" }

// loadGTL must precede the loading of MPI, which may yet turn out not to be Cray's.
func loadGTL() error {
	folders := []string{""} // the loader's own search
	if root := os.Getenv("CRAY_MPICH_ROOTDIR"); root != "" {
		folders = append(folders, filepath.Join(root, "gtl/lib"))
	}
	for _, folder := range folders {
		for _, name := range []string{"cuda.so.0", "cuda.so", "hsa.so.0", "hsa.so"} {
			if dlopen(filepath.Join(folder, "libmpi_gtl_"+name)) == nil {
				return nil
			}
		}
	}
	return errLeftAlone
}

// checkGTL foresees the abort.
func checkGTL() error {
	if !isCray() || !wantsCrayGPUs() {
		return nil
	}
	if mapped, err := os.ReadFile("/proc/self/maps"); err != nil || strings.Contains(string(mapped), "libmpi_gtl") {
		return nil //nolint:nilerr // with no way to tell, MPI may try
	}
	return errors.New(crayGPUVariable + "=1 needs Cray's libmpi_gtl_cuda.so or libmpi_gtl_hsa.so, and neither could be loaded: " +
		"load the GPU's module, or set " + crayGPUVariable + "=0, since Millrace gives MPI only host memory")
}
