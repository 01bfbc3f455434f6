// What a context holds, and how a driver call gets at it.
#pragma once

#include <cuda.h>

#include <chrono>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <mutex>
#include <set>
#include <vector>

#include "standin.h"
#include "stream.h"

struct CUfunc_st {
  std::string name;
  const standin::Kernel* kernel;
  size_t max_dynamic_shared_bytes;
};

struct CUmod_st {
  const standin::Translation* translation;
  std::map<std::string, CUfunc_st> functions;
};

// Each device has one context, its primary.
struct CUctx_st {
  int number;  // among all the pretend devices, visible or not
  int holds = 0;
  int lock = -1;  // a file, which is locked while this process has the device in exclusive mode

  size_t free_bytes = 0;
  bool reversed = false;
  bool checked = false;  // kernels' accesses to memory are
  bool idle = false;  // copies and kernels are skipped
  double speed = 0;   // of the virtual clock, or 0 if events read the real one
  std::string slow;   // kernels that take a hundred times as long on it, between commas
  std::string log_path, log;
  std::string failing_call;  // a prefix of the names of the calls to count
  long calls_to_failure = 0;
  std::string fault;  // what that call does
  bool lost = false;

  standin::Allocations memory, pinned, registered;
  std::map<uintptr_t, std::shared_ptr<standin::Shared>> exports, imports;
  std::set<CUcontext> peers;  // whose memory it may access
  std::set<CUstream> streams;
  std::set<CUevent> events;
  std::set<CUmodule> modules;
  std::set<CUgraph> graphs;
  std::set<CUgraphExec> executables;
};

namespace standin {

constexpr size_t kPageBytes = 2 << 20;

// What the virtual clock allows for each second at speed 1: a grid's work, and the bytes of a copy.
// These are near an H100's published rates. The clock knows no cache and no latency.
constexpr double kWorkRate = 33e12, kHostRate = 50e9, kPeerRate = 200e9, kDeviceRate = 1.5e12;

// These are never destroyed, since a thread of peer.cc may run while the process exits.
inline std::mutex& mutex = *new std::mutex;  // guards all of the stand-in
inline std::vector<CUctx_st>& devices = *new std::vector<CUctx_st>;
inline thread_local std::vector<CUcontext> context_stack;

inline std::string setting(const char* name, const char* otherwise) {
  const char* value = getenv(name);
  return value && *value ? value : otherwise;
}

// Adds a line to the log, if there is one: the time in nanoseconds since 1970, and what happened.
inline void note(CUctx_st& c, const std::string& what) {
  if (c.log_path.empty()) return;
  c.log += std::to_string(std::chrono::system_clock::now().time_since_epoch() / std::chrono::nanoseconds(1)) + " " + what + "\n";
}

// Calls that free or wait do their work even when they fail, so that what is
// left at the end was leaked by the caller.
enum OnFailure { kSkip, kProceed };

// Runs the body of a call on the current context, unless the settings plant a fault in it.
template <typename Body>
CUresult in_context(const char* call, OnFailure on_failure, Body body) {
  const std::lock_guard lock(mutex);
  if (context_stack.empty() || context_stack.back()->holds == 0) return CUDA_ERROR_INVALID_CONTEXT;
  CUctx_st& c = *context_stack.back();
  CUresult failure = CUDA_SUCCESS;
  if (!c.lost && strncmp(call, c.failing_call.c_str(), c.failing_call.size()) == 0 && --c.calls_to_failure == 0) {
    if (c.fault == "ignore") return CUDA_SUCCESS;
    if (c.fault == "kill") raise(SIGKILL);
    failure = strstr(call, "Alloc") ? CUDA_ERROR_OUT_OF_MEMORY : CUDA_ERROR_LAUNCH_FAILED;
    if ((c.lost = c.fault == "lost")) {
      for (CUstream s : c.streams) s->queue->discard();
    }
  }
  if (c.lost) failure = CUDA_ERROR_ECC_UNCORRECTABLE;
  if (failure && on_failure == kSkip) return failure;
  const CUresult result = body(c);
  return failure ? failure : result;
}

inline bool within(const Allocations& allocations, uintptr_t address, size_t bytes) {
  auto after = allocations.upper_bound(address);
  return after != allocations.begin() && (--after, address + bytes <= after->first + after->second);
}

inline void queue_copy(CUctx_st& c, CUstream s, void* to, const void* from, size_t bytes, double rate) {
  if (!c.idle) s->queue->push_timed([=] { return memcpy(to, from, bytes), bytes / rate; });
  // Early copies find the opposite fault: overwriting what a kernel has yet to read.
  if (c.reversed) s->queue->drain();
}

template <typename Handle>
CUresult destroy(std::set<Handle>& handles, Handle handle) {
  if (!handles.erase(handle)) return CUDA_ERROR_INVALID_HANDLE;
  delete handle;
  return CUDA_SUCCESS;
}

// driver.cc: copies a launch's arguments, and returns its work, or null if it is invalid.
TimedWork prepare(const CUctx_st&, const CUDA_KERNEL_NODE_PARAMS&);

// graph.cc
bool uses_module(CUgraphExec, CUmodule);

// peer.cc
// Takes back memory that is about to be freed from other processes, if it was exported.
void unexport_memory(CUctx_st&, CUdeviceptr);
// Frees the exported memory and events of a context that ends.
void abandon_exports(CUctx_st&);
// Ends the process if the event is another process's, which may only be queried.
void require_own(CUevent);
// Tells other processes that an event has been recorded. The result tells them that it has passed.
std::function<void()> announce_record(CUevent);

}  // namespace standin
