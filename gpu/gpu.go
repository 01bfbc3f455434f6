package gpu

import (
	"errors"

	"github.com/millrace-hpc/millrace/internal/stage"
	"github.com/millrace-hpc/millrace/sparse"
)

// ErrUnavailable is in the error of [Open] for a device that others keep from this
// process: it is in exclusive mode and taken, or has no memory left for a context.
var ErrUnavailable = errors.New("the device is taken")

// An ID identifies a device.
type ID struct {
	// UUID is as nvidia-smi prints it. Unlike a device's number, it is the same
	// in every process, whatever each is allowed to see.
	UUID string
	// Name is the model, such as "NVIDIA H100 80GB HBM3".
	Name string
}

// Options say how to use a device.
type Options struct {
	// Ranks is how many ranks share the device. Each takes an equal part of its
	// memory. Zero means one.
	Ranks int
}

// Devices returns the devices that this process may use, in CUDA's order. A MIG
// instance is a device, and one whose compute mode is prohibited is left out. If
// there are none, the error says why.
func Devices() ([]ID, error) { return devices() }

// Open prepares a device to compute a stage in precision T. A process may open
// a device more than once. Errors name the device and the call that failed.
func Open[T sparse.Float](id ID, options Options) (stage.Device[T], error) {
	return open[T](id, options, 0)
}
