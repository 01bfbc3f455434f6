//go:build cuda

package gpu

import (
	"sort"

	"github.com/millrace-hpc/millrace/gpu/internal/driver"
	"github.com/millrace-hpc/millrace/internal/raw"
)

// upload brings a piece from the host into tiles in the front buffer, and returns how
// many layers it has also run it through, but for the pack after the last of them.
//
// It sends the piece in slices. The first is small, so that kernels start at once, and
// each is turned into tiles and taken through the lead-in while the next is on its way.
func (e *executor[T]) upload(c *driver.Calls, r *schedule, p *piece, need needs) (done int) {
	// The lead-in writes the back buffer, so it needs the rows to arrive elsewhere.
	arrival, leadIn := inbox, r.leadIn()
	if need[inbox] = p.bytes; need.footprint() > r.limit {
		arrival, leadIn = back, nil
		need[inbox], need[back] = 0, max(need[back], p.bytes)
	}
	e.reserve(c, need, r.limit)
	e.enrol(c, p)
	skipsTiles := len(leadIn) > 0 && leadIn[0].bySource().serves(p)

	// The piece lies as its start, its values and its indices. Each array is aligned,
	// since none has wider numbers than the one before.
	width, size := r.layers[0].In, raw.Size[T]()
	start := e.buffers[arrival]
	values := start + driver.Pointer(8*len(p.start))
	indices := values + driver.Pointer(totalBytes(p.values))
	nextValues, nextIndices := cursor{list: p.values}, cursor{list: p.indices}
	before := func(row int) (entries int) {
		if len(p.start) == 0 {
			return row * width
		}
		return int(p.start[row])
	}

	e.copier.upload(c, start, [][]byte{raw.Bytes(p.start)})
	stripe, most := stripeTiles*tileRows[T](), len(e.copier.pinned[0])
	for first, bytes := 0, most/64; first < len(p.ids) && c.OK(); bytes = min(4*bytes, most) {
		lo := before(first)
		stripes := sort.Search(ceilDiv(len(p.ids)-first, stripe), func(n int) bool {
			return (before(min(first+(n+1)*stripe, len(p.ids)))-lo)*size > bytes
		})
		end := min(first+max(stripes, 1)*stripe, len(p.ids))
		rows, entries := end-first, before(end)-lo

		e.copier.upload(c, values+driver.Pointer(lo*size), nextValues.take(entries*size))
		if len(p.start) > 0 {
			e.copier.upload(c, indices+driver.Pointer(lo*4), nextIndices.take(entries*4))
		}
		if e.awaitCopies(c); first == 0 {
			c.Record(e.stream, e.began)
		}

		w := window{first: first / tileRows[T](), tiles: ceilDiv(rows, tileRows[T]()), roster: e.arg(sliceRoster)}
		c.Fill(e.stream, e.buffers[sliceRoster], uint32(rows), 4)
		if len(p.start) == 0 {
			e.add(e.kernels.toTiles, w.tiles*ceilDiv(width, warpThreads), uint64(values)+uint64(lo*size), e.at(w, front, width), uint64(width), w.roster)
		} else {
			w = e.addSparse(c, w, csr{uint64(rows), uint64(start) + uint64(8*first), uint64(indices), uint64(values)}, width, skipsTiles)
		}
		for i := range leadIn {
			e.addLayer(w, &leadIn[i], leadIn[i].resident)
			w.sparse = nil
		}
		e.flush(c)
		first = end
	}
	return len(leadIn)
}

// addSparse returns the window from which the first layer takes sparse rows: as they are, or from tiles in the front buffer.
func (e *executor[T]) addSparse(c *driver.Calls, w window, in csr, width int, skipsTiles bool) window {
	if skipsTiles {
		w.sparse = &in
		return w
	}
	tiles := e.at(w, front, width)
	c.Fill(e.stream, driver.Pointer(tiles), 0, w.tiles*width*lineBytes)
	e.add(e.kernels.scatter, ceilDiv(int(in.rows), rowThreads/warpThreads), tiles, uint64(width), in.rows, in.start, in.indices, in.values, e.arg(roster))
	return w
}
