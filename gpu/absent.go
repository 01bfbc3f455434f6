//go:build !cuda

package gpu

import (
	"errors"

	"github.com/millrace-hpc/millrace/internal/stage"
	"github.com/millrace-hpc/millrace/sparse"
)

// Built reports whether the program was built with the tag cuda.
const Built = false

var errNotBuilt = errors.New("this program was built without CUDA: run make with CUDA_HOME set, or with nvcc on PATH")

func devices() ([]ID, error) { return nil, errNotBuilt }

func open[T sparse.Float](ID, Options, int) (stage.Device[T], error) { return nil, errNotBuilt }
