// Graphs of kernels. Of the nodes that are ready, the newest runs first, so a missing
// dependency shows as a wrong result.

#include <algorithm>
#include <list>

#include "context.h"

using namespace standin;

struct CUgraphNode_st {
  CUfunction function;
  TimedWork work;
  std::set<CUgraphNode> dependencies;
};

struct CUgraph_st {
  std::list<CUgraphNode_st> nodes;
};

// An executable graph is a copy, which outlives the graph that it was made from.
struct CUgraphExec_st {
  std::shared_ptr<std::vector<CUgraphNode_st>> in_order = std::make_shared<std::vector<CUgraphNode_st>>();
  CUstream stream = nullptr;  // that it was last launched on
};

bool standin::uses_module(CUgraphExec g, CUmodule m) {
  return std::any_of(g->in_order->begin(), g->in_order->end(), [&](const CUgraphNode_st& node) {
    const auto found = m->functions.find(node.function->name);
    return found != m->functions.end() && &found->second == node.function;
  });
}

CUresult cuGraphCreate(CUgraph* g, unsigned flags) {
  return in_context(__func__, kSkip, [&](CUctx_st& c) {
    return flags ? CUDA_ERROR_INVALID_VALUE : (c.graphs.insert(*g = new CUgraph_st), CUDA_SUCCESS);
  });
}

CUresult cuGraphDestroy(CUgraph g) {
  return in_context(__func__, kProceed, [&](CUctx_st& c) { return destroy(c.graphs, g); });
}

CUresult cuGraphAddKernelNode(CUgraphNode* node, CUgraph g, const CUgraphNode* dependencies, size_t count,
                              const CUDA_KERNEL_NODE_PARAMS* p) {
  return in_context(__func__, kSkip, [&](CUctx_st& c) {
    if (!c.graphs.count(g) || (count > 0 && !dependencies)) return CUDA_ERROR_INVALID_VALUE;
    CUgraphNode_st added{p->func, prepare(c, *p), {dependencies, dependencies + count}};
    const size_t known = std::count_if(g->nodes.begin(), g->nodes.end(), [&](CUgraphNode_st& n) { return added.dependencies.count(&n); });
    if (!added.work || known != count) return CUDA_ERROR_INVALID_VALUE;  // a duplicate, or another graph's node
    return *node = &g->nodes.emplace_back(std::move(added)), CUDA_SUCCESS;
  });
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec* executable, CUgraph g, unsigned long long flags) {
  return in_context(__func__, kSkip, [&](CUctx_st& c) {
    if (!c.graphs.count(g) || flags) return CUDA_ERROR_INVALID_VALUE;
    c.executables.insert(*executable = new CUgraphExec_st);
    std::set<CUgraphNode> placed;
    while (placed.size() < g->nodes.size()) {
      CUgraphNode_st& next = *std::find_if(g->nodes.rbegin(), g->nodes.rend(), [&](CUgraphNode_st& n) {
        return !placed.count(&n) && std::all_of(n.dependencies.begin(), n.dependencies.end(), [&](CUgraphNode d) { return placed.count(d); });
      });
      placed.insert(&next);
      (*executable)->in_order->push_back({next.function, next.work});
    }
    return CUDA_SUCCESS;
  });
}

CUresult cuGraphLaunch(CUgraphExec g, CUstream s) {
  return in_context(__func__, kSkip, [&](CUctx_st& c) {
    if (!c.executables.count(g) || !c.streams.count(s)) return CUDA_ERROR_INVALID_VALUE;
    if (g->stream && g->stream != s) die("a graph on two streams would make one wait for the other");
    g->stream = s;
    note(c, "graph");
    s->queue->push_timed([nodes = g->in_order] {
      double seconds = 0;
      for (const CUgraphNode_st& node : *nodes) seconds += node.work();
      return seconds;
    });
    return CUDA_SUCCESS;
  });
}

CUresult cuGraphExecDestroy(CUgraphExec g) {
  return in_context(__func__, kProceed, [&](CUctx_st& c) { return destroy(c.executables, g); });
}
