package collectives

import (
	"fmt"

	"github.com/millrace-hpc/millrace/internal/element"
	"github.com/millrace-hpc/millrace/internal/raw"
)

// AllocShared returns n zeroed elements that the other ranks of this host can
// read in place, which makes large sends and collectives on them faster. It
// involves no other rank. Where there are no such ranks, or shared memory is
// short (see [WithSharedMemory]), it returns an ordinary slice.
//
// The garbage collector doesn't manage the memory. It stays valid until
// [FreeShared], even after the channel is closed.
func AllocShared[T any](g *Group, n int) ([]T, error) {
	if !g.valid() {
		return nil, errNoGroup
	}
	if err := element.IDOf[T]().Check(); err != nil {
		return nil, err
	}
	if n < 0 || n > maxAllocation/raw.Size[T]() {
		return nil, fmt.Errorf("can't allocate %d elements of %d bytes", n, raw.Size[T]())
	}
	if region := g.ch.endpoint.Region; region != nil && n > 0 {
		if bytes := region.Alloc(n * raw.Size[T]()); bytes != nil {
			return raw.Slice[T](bytes), nil
		}
	}
	return make([]T, n), nil
}

// maxAllocation is the most bytes that Go's heap can address.
const maxAllocation = 1 << 47

// FreeShared releases what [AllocShared] returned. Neither buf nor any slice of
// it may be used afterwards, or be in use by a call.
func FreeShared[T any](g *Group, buf []T) error {
	if !g.valid() {
		return errNoGroup
	}
	if region, bytes := g.ch.endpoint.Region, raw.Bytes(buf[:cap(buf)]); region != nil && region.Holds(bytes) {
		return region.Free(bytes)
	}
	return nil // an ordinary slice
}
