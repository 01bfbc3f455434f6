//go:build cuda

package gpu

import (
	"github.com/millrace-hpc/millrace/internal/raw"
	"github.com/millrace-hpc/millrace/internal/stage"
	"github.com/millrace-hpc/millrace/sparse"
)

// leastPinned is the smallest array that is pinned. A smaller one is copied in no time,
// and may share its pages with other objects.
const leastPinned = 256 << 10

var _ stage.Pinner[float32] = (*device[float32])(nil)

// Pin implements [stage.Pinner]. An array that the driver won't pin, as under a limit on
// locked memory, goes through the copiers' buffers like any other.
func (d *device[T]) Pin(batch *sparse.Batch[T]) {
	if d.context == nil || d.disabled.pinning || batch == nil {
		return
	}
	for _, array := range [][]byte{raw.Bytes(batch.Index), raw.Bytes(batch.Value)} {
		if len(array) < leastPinned {
			continue
		}
		if r, err := d.context.Register(array); err == nil {
			d.registered = append(d.registered, r)
		}
	}
	for _, e := range d.executors {
		e.copier.registered = d.registered
	}
}
