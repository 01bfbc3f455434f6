//go:build cuda

package driver

// #cgo LDFLAGS: -L${SRCDIR} -ldl
// #cgo CFLAGS: -I/usr/local/cuda/include -I/opt/cuda/include
// #include "forward.h"
import "C"

import (
	"errors"
	"fmt"
	"reflect"
	"runtime"
	"strings"
	"sync"
	"unsafe"

	"gorgonia.org/cu"
)

// The oldest driver and devices that accept the embedded PTX.
const (
	oldestDriver     = 12000 // 1000 × major + 10 × minor
	oldestCapability = 7
)

// A Device is a GPU that this process may use.
type Device struct {
	UUID, Name string
	handle     cu.Device
}

func (d Device) String() string { return fmt.Sprintf("%s (%s)", d.Name, d.UUID) }

// Devices loads the driver, once, and returns at least one device or an error.
var Devices = sync.OnceValues(func() ([]Device, error) {
	// The loader's error text belongs to the thread.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var initialized C.CUresult
	if why := C.millrace_load_cuda(&initialized); why != nil {
		return nil, fmt.Errorf("no CUDA driver: %s", C.GoString(why))
	}
	if initialized == C.CUDA_ERROR_STUB_LIBRARY { // which has no words for its own error
		return nil, errors.New("no CUDA driver: libcuda.so.1 is the toolkit's stub, which is only for linking; " +
			"take its folder, named stubs, off LD_LIBRARY_PATH, or install NVIDIA's driver")
	}
	if initialized != C.CUDA_SUCCESS {
		return nil, fmt.Errorf("no CUDA device: cuInit: %w", status(initialized))
	}
	if v := cu.Version(); v < oldestDriver {
		return nil, fmt.Errorf("the driver is for CUDA %d.%d, and must be for %d.0 or later", v/1000, v%1000/10, oldestDriver/1000)
	}

	var c Calls
	var devices []Device
	none := errors.New("no CUDA device")
	for i := range get(&c, "cuDeviceGetCount", cu.NumDevices) {
		d := c.describe(i)
		if major := c.attribute(d, cu.ComputeCapabilityMajor); major < oldestCapability {
			none = fmt.Errorf("%v has compute capability %d, and must have %d or more", d, major, oldestCapability)
			continue
		}
		if c.attribute(d, C.CU_DEVICE_ATTRIBUTE_COMPUTE_MODE) == C.CU_COMPUTEMODE_PROHIBITED {
			none = fmt.Errorf("%v is in the compute mode \"prohibited\"", d)
			continue
		}
		devices = append(devices, d)
	}
	if c.err != nil {
		return nil, c.err
	}
	if devices == nil {
		return nil, none
	}
	return devices, nil
})

func (c *Calls) describe(ordinal int) Device {
	var d Device
	d.handle = get(c, "cuDeviceGet", func() (cu.Device, error) { return cu.GetDevice(ordinal) })
	d.Name = get(c, "cuDeviceGetName", d.handle.Name)
	// Only the second version tells the MIG instances of one GPU apart.
	var u [16]byte
	c.try("cuDeviceGetUuid", func() error {
		return check(C.cuDeviceGetUuid_v2((*C.CUuuid)(unsafe.Pointer(&u)), C.CUdevice(d.handle)))
	})
	kind := "GPU"
	if strings.Contains(d.Name, " MIG ") {
		kind = "MIG"
	}
	d.UUID = fmt.Sprintf("%s-%x-%x-%x-%x-%x", kind, u[:4], u[4:6], u[6:8], u[8:10], u[10:])
	return d
}

// A status is a CUresult other than success.
type status C.CUresult

func (s status) Error() string {
	var name, text *C.char
	C.cuGetErrorName(C.CUresult(s), &name)   //nolint:gocritic // it sees what cgo generates
	C.cuGetErrorString(C.CUresult(s), &text) //nolint:gocritic // likewise
	if name == nil {
		return fmt.Sprintf("CUDA error %d", s)
	}
	return fmt.Sprintf("%s (%s)", C.GoString(text), C.GoString(name))
}

func check(result C.CUresult) error {
	if result == C.CUDA_SUCCESS {
		return nil
	}
	return status(result)
}

// explain gives an error of package cu, which is a bare code, the driver's words.
func explain(err error) error {
	if code := reflect.ValueOf(err); code.CanInt() {
		return status(code.Int())
	}
	return err
}
