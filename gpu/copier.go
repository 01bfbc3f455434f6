//go:build cuda

package gpu

import (
	"cmp"
	"runtime"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/millrace-hpc/millrace/gpu/internal/driver"
	"github.com/millrace-hpc/millrace/internal/panics"
)

// A copier copies between Go memory and device memory. Unless the former has been
// registered, data passes through two pinned buffers in turn, so that the host fills
// or empties one while the other is on the bus.
//
// The Go side of a copy is a list of slices, taken as one run of bytes.
type copier struct {
	stream driver.Stream
	pinned [2]driver.Pinned
	copied [2]driver.Event // the end of each buffer's last copy
	turn   int             // the buffer that the next upload fills

	registered []*driver.Registration // Go memory that needs no buffer
}

func (cp *copier) open(c *driver.Calls, chunk int) {
	cp.stream = c.NewStream()
	for i := range cp.pinned {
		cp.pinned[i], cp.copied[i] = c.Pin(chunk), c.NewEvent(false)
	}
}

func (cp *copier) close(c *driver.Calls) {
	for i := range cp.pinned {
		c.Unpin(&cp.pinned[i])
		c.DestroyEvent(&cp.copied[i])
	}
	c.DestroyStream(&cp.stream)
}

// leastDirect is the fewest bytes that are worth a copy of their own.
const leastDirect = 32 << 10

// upload returns once the last copy is queued on the copier's stream. Slices in
// registered memory are read until that stream has drained.
func (cp *copier) upload(c *driver.Calls, to driver.Pointer, from [][]byte) {
	direct := func(b []byte) bool {
		return len(b) >= leastDirect && slices.ContainsFunc(cp.registered, func(r *driver.Registration) bool { return r.Holds(b) })
	}
	for {
		i := slices.IndexFunc(from, direct)
		if i < 0 {
			cp.uploadStaged(c, to, from)
			return
		}
		cp.uploadStaged(c, to, from[:i])
		to += driver.Pointer(totalBytes(from[:i]))
		c.Upload(cp.stream, to, from[i])
		to, from = to+driver.Pointer(len(from[i])), from[i+1:]
	}
}

func (cp *copier) uploadStaged(c *driver.Calls, to driver.Pointer, from [][]byte) {
	rest := cursor{list: from}
	for left := totalBytes(from); left > 0; cp.turn ^= 1 {
		if c.Await(cp.copied[cp.turn]); !c.OK() {
			return
		}
		chunk := cp.pinned[cp.turn][:min(left, len(cp.pinned[cp.turn]))]
		c.Fail(rest.copyParallel(chunk, toPinned))
		c.Upload(cp.stream, to, chunk)
		c.Record(cp.stream, cp.copied[cp.turn])
		to, left = to+driver.Pointer(len(chunk)), left-len(chunk)
	}
}

// download returns once to is filled.
func (cp *copier) download(c *driver.Calls, to [][]byte, from driver.Pointer) {
	left := totalBytes(to)
	var chunks [2]driver.Pinned
	request := func(turn int) {
		if chunks[turn] = cp.pinned[turn][:min(left, len(cp.pinned[turn]))]; left > 0 {
			c.Download(cp.stream, chunks[turn], from)
			c.Record(cp.stream, cp.copied[turn])
			from, left = from+driver.Pointer(len(chunks[turn])), left-len(chunks[turn])
		}
	}
	request(0)
	rest := cursor{list: to}
	for turn := 0; len(chunks[turn]) > 0; turn ^= 1 {
		request(turn ^ 1)
		if c.Await(cp.copied[turn]); !c.OK() {
			return
		}
		c.Fail(rest.copyParallel(chunks[turn], fromPinned))
	}
}

func toPinned(pinned, own []byte)   { copy(pinned, own) }
func fromPinned(pinned, own []byte) { copy(own, pinned) }

func totalBytes(list [][]byte) (total int) {
	for _, b := range list {
		total += len(b)
	}
	return total
}

// A cursor is a place in a list of slices.
type cursor struct {
	list   [][]byte
	offset int // in list[0]
}

// leastPerThread is the fewest bytes whose copy repays waking a thread.
const leastPerThread = 512 << 10

// copyParallel advances by len(pinned) bytes, and has move copy each slice. It
// uses several threads, since one copies at a fraction of the bus's speed. Its
// error is a panic on any of them, as when the rows lie in a mapped file that shrank.
func (r *cursor) copyParallel(pinned []byte, move func(pinned, own []byte)) error {
	each := max(ceilDiv(len(pinned), runtime.GOMAXPROCS(0)), leastPerThread)
	var helpers errgroup.Group
	for ; len(pinned) > each; pinned = pinned[each:] {
		start, part := *r, pinned[:each]
		helpers.Go(func() error { return start.copy(part, move) })
		r.advance(part, func(_, _ []byte) {})
	}
	return cmp.Or(r.copy(pinned, move), helpers.Wait())
}

// take advances by n bytes, and returns them.
func (r *cursor) take(n int) (taken [][]byte) {
	for n > 0 {
		own := r.list[0][r.offset:]
		if len(own) > n {
			r.offset += n
			return append(taken, own[:n])
		}
		taken, n = append(taken, own), n-len(own)
		r.list, r.offset = r.list[1:], 0
	}
	return taken
}

func (r *cursor) copy(pinned []byte, move func(pinned, own []byte)) error {
	return panics.Catch(func() error { r.advance(pinned, move); return nil })
}

func (r *cursor) advance(pinned []byte, visit func(pinned, own []byte)) {
	for len(pinned) > 0 {
		own := r.list[0][r.offset:]
		n := min(len(own), len(pinned))
		visit(pinned[:n], own[:n])
		pinned, r.offset = pinned[n:], r.offset+n
		if n == len(own) {
			r.list, r.offset = r.list[1:], 0
		}
	}
}
