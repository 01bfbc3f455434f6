// The driver calls that Millrace makes on one device. graph.cc and peer.cc have the others.

#include <cuda.h>
#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <set>
#include <sstream>
#include <vector>

#include "context.h"

using namespace standin;

namespace {

// Few multiprocessors make grids small, so that kernels have to stride. The
// shared memory is an H100's.
constexpr int kProcessors = 3;
constexpr int kSharedBytes = 227 << 10;

long number(const std::string& text) {
  char* end;
  const long value = strtol(text.c_str(), &end, 10);
  if (text.empty() || *end || value < 0) die("a setting has \"" + text + "\" where a whole number belongs");
  return value;
}

// Returns a device's word in MILLRACE_STANDIN_MODES.
std::string mode_of(const CUctx_st& c) {
  std::istringstream list(setting("MILLRACE_STANDIN_MODES", ""));
  std::string mode;
  for (int n = 0; n <= c.number; n++) {
    if (!getline(list, mode, ',')) return "default";
  }
  if (!std::set<std::string>{"default", "exclusive", "prohibited", "mig"}.count(mode)) die("no device has the mode " + mode);
  return mode;
}

// Decides whether this process may make a context on the device.
CUresult admit(CUctx_st& c) {
  if (mode_of(c) == "prohibited") return CUDA_ERROR_UNKNOWN;
  if (mode_of(c) != "exclusive") return CUDA_SUCCESS;
  const std::string folder = setting("MILLRACE_STANDIN_LOCKS", "");
  if (folder.empty()) die("exclusive mode needs a folder in MILLRACE_STANDIN_LOCKS");
  c.lock = open((folder + "/" + std::to_string(c.number)).c_str(), O_CREAT | O_RDWR | O_CLOEXEC, 0600);
  if (c.lock < 0) die("cannot make a file in " + folder);
  if (flock(c.lock, LOCK_EX | LOCK_NB) == 0) return CUDA_SUCCESS;
  close(c.lock);
  return CUDA_ERROR_DEVICE_UNAVAILABLE;
}

// Reads the settings, which may therefore change whenever nothing holds the device.
void create(CUctx_st& c) {
  c = {c.number};
  c.free_bytes = number(setting("MILLRACE_STANDIN_MEMORY", "1073741824"));
  const std::string order = setting("MILLRACE_STANDIN_ORDER", "forward");
  if (order != "forward" && order != "reverse") die("MILLRACE_STANDIN_ORDER must be forward or reverse");
  c.reversed = order == "reverse";
  const std::string work = setting("MILLRACE_STANDIN_WORK", "do");
  if (work != "do" && work != "skip") die("MILLRACE_STANDIN_WORK must be do or skip");
  c.idle = work == "skip";
  const std::string check = setting("MILLRACE_STANDIN_CHECK", "no");
  if (check != "yes" && check != "no") die("MILLRACE_STANDIN_CHECK must be yes or no");
  c.checked = check == "yes";
  std::istringstream speed(setting("MILLRACE_STANDIN_SPEED", "0"));
  if (!(speed >> c.speed) || !speed.eof() || c.speed < 0) die("MILLRACE_STANDIN_SPEED must be a number such as 1 or 0.5");
  c.slow = "," + setting("MILLRACE_STANDIN_SLOW", "") + ",";
  c.log_path = setting("MILLRACE_STANDIN_LOG", "");

  std::istringstream fault(setting("MILLRACE_STANDIN_FAIL", "cu:0"));
  std::string count;
  getline(fault, c.failing_call, ':');
  getline(fault, count, ':');
  getline(fault, c.fault);
  c.calls_to_failure = number(count);
}

template <typename Body>
CUresult on_device(CUdevice device, Body body) {
  const std::lock_guard lock(mutex);
  return size_t(device) < devices.size() ? body(devices[device]) : CUDA_ERROR_INVALID_DEVICE;
}

// Reports whether a context may copy from or to host memory without waiting.
bool page_locked(const CUctx_st& c, const void* host, size_t bytes) {
  return within(c.pinned, uintptr_t(host), bytes) || std::any_of(devices.begin(), devices.end(), [&](const CUctx_st& any) {
           return within(any.registered, uintptr_t(host), bytes);
         });
}

CUresult copy(const char* call, CUstream s, void* to, const void* from, size_t bytes, const void* host, CUdeviceptr device) {
  return in_context(call, kSkip, [&](CUctx_st& c) {
    if (!c.streams.count(s)) return CUDA_ERROR_INVALID_HANDLE;
    if (!page_locked(c, host, bytes) || !within(c.memory, device, bytes)) return CUDA_ERROR_INVALID_VALUE;
    if (c.idle && to == host) {
      s->queue->push([=] { memset(to, 0, std::min(bytes, size_t(64))); });  // so that a roster has no rows
    } else {
      s->queue->push([=, &c] {
        if (!page_locked(c, host, bytes) || !within(c.memory, device, bytes)) die("memory was freed before its copy had run");
      });
      queue_copy(c, s, to, from, bytes, kHostRate);
    }
    return CUDA_SUCCESS;
  });
}

const std::map<CUresult, std::pair<const char*, const char*>> kErrors = {
#define ERROR(name, text) {name, {#name, text}}
    ERROR(CUDA_ERROR_INVALID_VALUE, "invalid argument"),
    ERROR(CUDA_ERROR_OUT_OF_MEMORY, "out of memory"),
    ERROR(CUDA_ERROR_DEVICE_UNAVAILABLE, "another process has the device in exclusive mode"),
    ERROR(CUDA_ERROR_UNKNOWN, "unknown error"),
    ERROR(CUDA_ERROR_NO_DEVICE, "no device is visible"),
    ERROR(CUDA_ERROR_INVALID_DEVICE, "no such device"),
    ERROR(CUDA_ERROR_INVALID_CONTEXT, "this thread has no context"),
    ERROR(CUDA_ERROR_ECC_UNCORRECTABLE, "the device is lost"),
    ERROR(CUDA_ERROR_INVALID_HANDLE, "no such handle in this context"),
    ERROR(CUDA_ERROR_MAP_FAILED, "the other process's handle cannot be opened"),
    ERROR(CUDA_ERROR_ILLEGAL_ADDRESS, "the memory's owner is gone"),
    ERROR(CUDA_ERROR_PEER_ACCESS_UNSUPPORTED, "the devices cannot reach each other"),
    ERROR(CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED, "the memory is already registered"),
    ERROR(CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED, "the memory is not registered"),
    ERROR(CUDA_ERROR_INVALID_PTX, "the stand-in was built from other PTX: run make standin"),
    ERROR(CUDA_ERROR_NOT_FOUND, "no such kernel"),
    ERROR(CUDA_ERROR_NOT_READY, "not finished"),
    ERROR(CUDA_ERROR_LAUNCH_FAILED, "a planted failure"),
};

}  // namespace

// Devices and contexts.

CUresult cuInit(unsigned) {
  const std::lock_guard lock(mutex);
  if (!devices.empty()) return CUDA_SUCCESS;
  const int count = number(setting("MILLRACE_STANDIN_DEVICES", "2"));
  if (const char* visible = getenv("CUDA_VISIBLE_DEVICES")) {
    // As in CUDA, the list ends at the first entry that names no device.
    std::istringstream list(visible);
    for (int n; list >> n && n >= 0 && n < count; list.ignore()) devices.push_back({n});
  } else {
    for (int n = 0; n < count; n++) devices.push_back({n});
  }
  return devices.empty() ? CUDA_ERROR_NO_DEVICE : CUDA_SUCCESS;
}

CUresult cuDriverGetVersion(int* version) { return *version = CUDA_VERSION, CUDA_SUCCESS; }

CUresult cuGetErrorName(CUresult error, const char** name) {
  *name = kErrors.count(error) ? kErrors.at(error).first : nullptr;
  return *name ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuGetErrorString(CUresult error, const char** text) {
  *text = kErrors.count(error) ? kErrors.at(error).second : nullptr;
  return *text ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuDeviceGetCount(int* count) { return *count = devices.size(), CUDA_SUCCESS; }

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  return on_device(ordinal, [&](CUctx_st&) { return *device = ordinal, CUDA_SUCCESS; });
}

CUresult cuDeviceGetName(char* name, int size, CUdevice device) {
  return on_device(device, [&](CUctx_st& c) {
    snprintf(name, size, "test stand-in, not a GPU%s", mode_of(c) == "mig" ? " MIG 1c.2g.20gb" : "");
    return CUDA_SUCCESS;
  });
}

CUresult cuDeviceGetUuid_v2(CUuuid* uuid, CUdevice device) {
  return on_device(device, [&](CUctx_st& c) {
    *uuid = {};
    uuid->bytes[15] = c.number;
    return CUDA_SUCCESS;
  });
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice device) {
  return on_device(device, [&](CUctx_st& c) {
    switch (attribute) {
      case CU_DEVICE_ATTRIBUTE_COMPUTE_MODE:
        *value = mode_of(c) == "exclusive"    ? CU_COMPUTEMODE_EXCLUSIVE_PROCESS
                 : mode_of(c) == "prohibited" ? CU_COMPUTEMODE_PROHIBITED
                                              : CU_COMPUTEMODE_DEFAULT;
        return CUDA_SUCCESS;
      case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: return *value = 9, CUDA_SUCCESS;
      case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: return *value = kProcessors, CUDA_SUCCESS;
      case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN: return *value = kSharedBytes, CUDA_SUCCESS;
      default: return CUDA_ERROR_INVALID_VALUE;
    }
  });
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  return on_device(device, [&](CUctx_st& c) {
    if (c.holds == 0) {
      create(c);
      if (const CUresult refusal = admit(c)) return refusal;
    }
    c.holds++;
    return *context = &c, CUDA_SUCCESS;
  });
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device) {
  return on_device(device, [&](CUctx_st& c) {
    if (c.holds == 0) return CUDA_ERROR_INVALID_CONTEXT;
    if (--c.holds > 0) return CUDA_SUCCESS;
    abandon_exports(c);
    const size_t held = c.memory.size() + c.pinned.size() + c.registered.size() + c.imports.size() + c.streams.size() +
                        c.events.size() + c.modules.size() + c.graphs.size() + c.executables.size();
    if (held > 0) die(std::to_string(held) + " allocations, mappings, streams, events, modules or graphs leaked");
    if (c.lock >= 0) close(c.lock);
    if (!c.log_path.empty()) std::ofstream(c.log_path, std::ios::app) << c.log;
    return CUDA_SUCCESS;
  });
}

CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned* flags, int* active) {
  return on_device(device, [&](CUctx_st& c) { return *flags = 0, *active = c.holds > 0, CUDA_SUCCESS; });
}

CUresult cuCtxPushCurrent(CUcontext context) {
  if (!context) return CUDA_ERROR_INVALID_CONTEXT;
  context_stack.push_back(context);
  return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext* context) {
  if (context_stack.empty()) return CUDA_ERROR_INVALID_CONTEXT;
  *context = context_stack.back();
  context_stack.pop_back();
  return CUDA_SUCCESS;
}

// Memory.

CUresult cuMemGetInfo(size_t* free, size_t* total) {
  return in_context(__func__, kSkip, [&](CUctx_st& c) {
    *free = *total = c.free_bytes;
    for (const auto& [address, bytes] : c.memory) *total += bytes;
    return CUDA_SUCCESS;
  });
}

CUresult cuMemAlloc(CUdeviceptr* address, size_t bytes) {
  return in_context(__func__, kSkip, [&](CUctx_st& c) {
    if (bytes == 0) return CUDA_ERROR_INVALID_VALUE;
    if (bytes > c.free_bytes) return CUDA_ERROR_OUT_OF_MEMORY;
    // Whole pages are aligned, so that they can be exported.
    *address = CUdeviceptr(c.idle ? malloc(bytes) : allocate_poisoned(bytes, bytes % kPageBytes ? 256 : kPageBytes));
    c.free_bytes -= c.memory[*address] = bytes;
    return CUDA_SUCCESS;
  });
}

CUresult cuMemFree(CUdeviceptr address) {
  return in_context(__func__, kProceed, [&](CUctx_st& c) {
    const auto allocation = c.memory.extract(address);
    if (!allocation) return CUDA_ERROR_INVALID_VALUE;
    unexport_memory(c, address);
    c.free_bytes += allocation.mapped();
    free(reinterpret_cast<void*>(address));
    return CUDA_SUCCESS;
  });
}

CUresult cuMemHostAlloc(void** address, size_t bytes, unsigned) {
  return in_context(__func__, kSkip, [&](CUctx_st& c) {
    *address = allocate_poisoned(bytes);
    c.pinned[uintptr_t(*address)] = bytes;
    return CUDA_SUCCESS;
  });
}

CUresult cuMemFreeHost(void* address) {
  return in_context(__func__, kProceed, [&](CUctx_st& c) {
    if (!c.pinned.erase(uintptr_t(address))) return CUDA_ERROR_INVALID_VALUE;
    free(address);
    return CUDA_SUCCESS;
  });
}

CUresult cuMemHostRegister(void* address, size_t bytes, unsigned flags) {
  return in_context(__func__, kSkip, [&](CUctx_st& c) {
    if (flags != CU_MEMHOSTREGISTER_PORTABLE) die("only portable registrations are known");
    if (!address || bytes == 0) return CUDA_ERROR_INVALID_VALUE;
    // Whole pages are locked, so two ranges may not share one.
    const uintptr_t page = getpagesize(), first = uintptr_t(address) / page, last = (uintptr_t(address) + bytes - 1) / page;
    for (const CUctx_st& any : devices) {
      for (const auto& [start, length] : any.registered) {
        if (start / page <= last && first <= (start + length - 1) / page) return CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED;
      }
    }
    return c.registered[uintptr_t(address)] = bytes, CUDA_SUCCESS;
  });
}

CUresult cuMemHostUnregister(void* address) {
  return in_context(__func__, kProceed, [&](CUctx_st& c) {
    return c.registered.erase(uintptr_t(address)) ? CUDA_SUCCESS : CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED;
  });
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void* from, size_t bytes, CUstream s) {
  return copy(__func__, s, reinterpret_cast<void*>(to), from, bytes, from, to);
}

CUresult cuMemcpyDtoHAsync(void* to, CUdeviceptr from, size_t bytes, CUstream s) {
  return copy(__func__, s, to, reinterpret_cast<void*>(from), bytes, to, from);
}

CUresult cuMemsetD32Async(CUdeviceptr to, unsigned word, size_t count, CUstream s) {
  return in_context(__func__, kSkip, [&](CUctx_st& c) {
    if (!c.streams.count(s)) return CUDA_ERROR_INVALID_HANDLE;
    if (!within(c.memory, to, 4 * count)) return CUDA_ERROR_INVALID_VALUE;
    if (!c.idle) s->queue->push([=] { std::fill_n(reinterpret_cast<unsigned*>(to), count, word); });
    return CUDA_SUCCESS;
  });
}

// Streams and events.

CUresult cuStreamCreate(CUstream* s, unsigned) {
  return in_context(__func__, kSkip, [&](CUctx_st& c) { return c.streams.insert(*s = new CUstream_st), CUDA_SUCCESS; });
}

CUresult cuStreamDestroy(CUstream s) {
  return in_context(__func__, kProceed, [&](CUctx_st& c) {
    if (c.streams.count(s)) s->queue->drain();
    return destroy(c.streams, s);
  });
}

CUresult cuStreamSynchronize(CUstream s) {
  return in_context(__func__, kProceed, [&](CUctx_st& c) {
    return c.streams.count(s) ? (s->queue->drain(), CUDA_SUCCESS) : CUDA_ERROR_INVALID_HANDLE;
  });
}

CUresult cuStreamWaitEvent(CUstream s, CUevent e, unsigned) {
  return in_context(__func__, kSkip, [&](CUctx_st& c) {
    if (!c.streams.count(s) || !c.events.count(e)) return CUDA_ERROR_INVALID_HANDLE;
    require_own(e);
    s->queue->push([mark = e->mark] { mark->wait(); });
    return CUDA_SUCCESS;
  });
}

CUresult cuEventCreate(CUevent* e, unsigned flags) {
  return in_context(__func__, kSkip, [&](CUctx_st& c) {
    if (flags & CU_EVENT_INTERPROCESS && !(flags & CU_EVENT_DISABLE_TIMING)) return CUDA_ERROR_INVALID_VALUE;
    c.events.insert(*e = new CUevent_st{!(flags & CU_EVENT_DISABLE_TIMING), bool(flags & CU_EVENT_INTERPROCESS)});
    return CUDA_SUCCESS;
  });
}

CUresult cuEventRecord(CUevent e, CUstream s) {
  return in_context(__func__, kSkip, [&](CUctx_st& c) {
    if (!c.streams.count(s) || !c.events.count(e)) return CUDA_ERROR_INVALID_HANDLE;
    require_own(e);
    const auto mark = e->mark = std::make_shared<Mark>();
    mark->queue = s->queue;
    mark->length = s->queue->push([mark, speed = c.speed, queue = s->queue.get(), announce = announce_record(e)] {
      announce();
      mark->passed = true;
      const std::chrono::duration<double> now = std::chrono::steady_clock::now().time_since_epoch();
      mark->seconds = speed > 0 ? queue->virtual_seconds / speed : now.count();
    });
    return CUDA_SUCCESS;
  });
}

CUresult cuEventSynchronize(CUevent e) {
  return in_context(__func__, kSkip, [&](CUctx_st& c) {
    return c.events.count(e) ? (require_own(e), e->mark->wait(), CUDA_SUCCESS) : CUDA_ERROR_INVALID_HANDLE;
  });
}

CUresult cuEventElapsedTime(float* milliseconds, CUevent start, CUevent end) {
  return in_context(__func__, kSkip, [&](CUctx_st& c) {
    if (!c.events.count(start) || !c.events.count(end) || !start->timed || !end->timed) return CUDA_ERROR_INVALID_HANDLE;
    if (!start->mark->passed || !end->mark->passed) return CUDA_ERROR_NOT_READY;
    *milliseconds = 1000 * (end->mark->seconds - start->mark->seconds);
    return CUDA_SUCCESS;
  });
}

// Kernels.

CUresult cuModuleLoadData(CUmodule* m, const void* ptx) {
  return in_context(__func__, kSkip, [&](CUctx_st& c) {
    uint64_t hash = 0xcbf29ce484222325;
    for (auto* byte = static_cast<const unsigned char*>(ptx); *byte; byte++) hash = (hash ^ *byte) * 0x100000001b3;
    for (const Translation* translation : {&float_ptx, &double_ptx}) {
      if (translation->ptx_hash == hash) return c.modules.insert(*m = new CUmod_st{translation}), CUDA_SUCCESS;
    }
    return CUDA_ERROR_INVALID_PTX;
  });
}

CUresult cuModuleUnload(CUmodule m) {
  return in_context(__func__, kProceed, [&](CUctx_st& c) {
    for (CUgraphExec g : c.executables) {
      if (uses_module(g, m)) die("a module was unloaded while a graph had its kernels");
    }
    return destroy(c.modules, m);
  });
}

CUresult cuModuleGetFunction(CUfunction* f, CUmodule m, const char* name) {
  return in_context(__func__, kSkip, [&](CUctx_st& c) {
    if (!c.modules.count(m)) return CUDA_ERROR_INVALID_HANDLE;
    if (!m->functions.count(name)) {
      const bool damaged = &damaged_ptx && m->translation == &float_ptx && damaged_ptx.kernels.count(name);
      const auto& kernels = (damaged ? &damaged_ptx : m->translation)->kernels;
      if (!kernels.count(name)) return CUDA_ERROR_NOT_FOUND;
      m->functions[name] = {name, &kernels.at(name), (48 << 10) - kernels.at(name).static_shared_bytes};
    }
    return *f = &m->functions[name], CUDA_SUCCESS;
  });
}

CUresult cuFuncSetAttribute(CUfunction f, CUfunction_attribute attribute, int value) {
  return in_context(__func__, kSkip, [&](CUctx_st&) {
    if (attribute != CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES) return CUDA_ERROR_INVALID_VALUE;
    if (f->kernel->static_shared_bytes + value > kSharedBytes) return CUDA_ERROR_INVALID_VALUE;
    return f->max_dynamic_shared_bytes = value, CUDA_SUCCESS;
  });
}

CUresult cuOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, CUfunction f, int threads, size_t shared_bytes) {
  return in_context(__func__, kSkip, [&](CUctx_st&) {
    return *blocks = unsigned(threads) <= f->kernel->max_threads && shared_bytes <= f->max_dynamic_shared_bytes, CUDA_SUCCESS;
  });
}

CUresult cuLaunchKernel(CUfunction f, unsigned blocks, unsigned blocks_y, unsigned blocks_z, unsigned threads,
                        unsigned threads_y, unsigned threads_z, unsigned shared_bytes, CUstream s, void** arguments,
                        void** extra) {
  return in_context(__func__, kSkip, [&](CUctx_st& c) {
    if (!c.streams.count(s)) return CUDA_ERROR_INVALID_HANDLE;
    auto work = prepare(c, {f, blocks, blocks_y, blocks_z, threads, threads_y, threads_z, shared_bytes, arguments, extra});
    if (!work) return CUDA_ERROR_INVALID_VALUE;
    note(c, f->name);
    s->queue->push_timed(std::move(work));
    return CUDA_SUCCESS;
  });
}

TimedWork standin::prepare(const CUctx_st& c, const CUDA_KERNEL_NODE_PARAMS& p) {
  const CUfunction f = p.func;
  if (p.gridDimX == 0 || p.blockDimX == 0 || p.blockDimX > f->kernel->max_threads || p.sharedMemBytes > f->max_dynamic_shared_bytes || p.extra) {
    return nullptr;
  }
  if (p.gridDimY * p.gridDimZ * p.blockDimY * p.blockDimZ != 1 || p.blockDimX % kWarpSize != 0) {
    die("grids must have one dimension, and blocks whole warps");
  }
  if (c.idle) return [] { return 0.0; };
  Launch launch{f->name, f->kernel, p.gridDimX, p.blockDimX, p.sharedMemBytes};
  void** argument = p.kernelParams;
  for (const size_t bytes : f->kernel->parameter_bytes) memcpy(&launch.arguments.emplace_back(), *argument++, bytes);
  const double rate = c.slow.find("," + f->name + ",") == c.slow.npos ? kWorkRate : kWorkRate / 100;
  return [launch, rate, &c] { return run_grid(launch, c.reversed, c.checked ? &c.memory : nullptr) / rate; };
}
