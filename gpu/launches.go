//go:build cuda

package gpu

import (
	"slices"

	"github.com/millrace-hpc/millrace/gpu/internal/driver"
)

// leastGraph is the fewest launches that are worth making a graph of.
const leastGraph = 16

// A launcher collects launches, and queues them on a stream together. A long series
// that comes again is queued as a CUDA graph, which takes one call and leaves shorter
// gaps between kernels. Making a graph costs more than launching its kernels, so a series
// gets one only on its second showing, unless it is recorded beforehand.
type launcher struct {
	stream  driver.Stream
	pending []driver.Launch
	series  map[int]*series // by the index of its first layer; nil if graphs are disabled
}

// A series is launches that have been seen before. They hold every address that the
// kernels use, so a series that no longer fits the buffers or the layers can't match.
type series struct {
	launches []driver.Launch
	graph    driver.Graph
}

func (l *launcher) add(k driver.Kernel, blocks int, args ...uint64) {
	l.pending = append(l.pending, k.On(blocks, args...))
}

// flush queues the pending launches one by one.
func (l *launcher) flush(c *driver.Calls) {
	for i := range l.pending {
		c.Launch(l.stream, &l.pending[i])
	}
	l.pending = l.pending[:0]
}

// replay is flush for the launches of the layers from first on, which later jobs may repeat.
func (l *launcher) replay(c *driver.Calls, first int) {
	if l.series == nil || len(l.pending) < leastGraph {
		l.flush(c)
		return
	}
	s := l.series[first]
	if s == nil {
		s = new(series)
		l.series[first] = s
	}
	if !slices.EqualFunc(s.launches, l.pending, driver.Launch.Covers) {
		c.DestroyGraph(&s.graph)
		s.launches = append(s.launches[:0], l.pending...)
		l.flush(c)
		return
	}
	if s.graph == (driver.Graph{}) {
		s.graph = c.NewGraph(s.launches)
	}
	c.Replay(l.stream, s.graph)
	l.pending = l.pending[:0]
}

// record makes the graph that replay would, and queues nothing.
func (l *launcher) record(c *driver.Calls, first int) {
	if l.series != nil && len(l.pending) >= leastGraph {
		if old := l.series[first]; old != nil {
			c.DestroyGraph(&old.graph)
		}
		l.series[first] = &series{slices.Clone(l.pending), c.NewGraph(l.pending)}
	}
	l.pending = l.pending[:0]
}

func (l *launcher) close(c *driver.Calls) {
	for _, s := range l.series {
		c.DestroyGraph(&s.graph)
	}
	c.DestroyStream(&l.stream)
}
