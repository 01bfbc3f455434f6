//go:build cuda

package driver

// #include "launch.h"
import "C"

// A Graph is a series of launches that the driver has prepared, and queues in one call.
type Graph struct{ exec C.CUgraphExec }

// NewGraph prepares launches to run one after another. It adds them as nodes, since
// capturing a stream would restrict the calls of other threads.
func (c *Calls) NewGraph(launches []Launch) (g Graph) {
	var graph C.CUgraph
	c.try("cuGraphCreate", func() error { return check(C.cuGraphCreate(&graph, 0)) }) //nolint:gocritic // it sees what cgo generates
	if !c.OK() {
		return g
	}
	var last C.CUgraphNode
	for i := range launches {
		c.try("cuGraphAddKernelNode", func() error {
			return check(C.millrace_add_launch(graph, &last, launches[i].forC())) //nolint:gocritic // likewise
		})
	}
	c.try("cuGraphInstantiate", func() error { return check(C.cuGraphInstantiateWithFlags(&g.exec, graph, 0)) }) //nolint:gocritic // likewise
	c.note("cuGraphDestroy", check(C.cuGraphDestroy(graph)))
	return g
}

// Replay queues a graph's launches.
func (c *Calls) Replay(s Stream, g Graph) {
	c.try("cuGraphLaunch", func() error { return check(C.cuGraphLaunch(g.exec, streamHandle(s))) })
}

// DestroyGraph frees *g, unless it is zero, and zeroes it.
func (c *Calls) DestroyGraph(g *Graph) {
	if exec := g.exec; exec != nil {
		*g = Graph{}
		c.note("cuGraphExecDestroy", check(C.cuGraphExecDestroy(exec)))
	}
}
