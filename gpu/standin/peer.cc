// Copies between devices, and memory and events that processes share.
//
// Work stays as late as it may be across processes too: a query of an event says "not
// ready" at first, and only then has the event's owner run its queue. What CUDA leaves
// undefined ends the process. The event of an owner that has died never passes, and
// its memory can't be read.

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <thread>
#include <utility>

#include "context.h"

namespace standin {

// A Shared is a file in memory that one process owns and others open through /proc. Each
// side holds a lock on a byte of it, which tells the other side that it is still there.
class Shared {
 public:
  enum Side { kOwner, kImporter };

  // This is what a handle holds.
  struct Name {
    pid_t process;
    int file, device;
    ino_t inode;
    size_t bytes;
  };

  // Moves memory into a new file, or maps a new one of zeros if address is null.
  Shared(void* address, size_t bytes, int device) : side(kOwner), file_(memfd_create("stand-in", MFD_CLOEXEC)) {
    struct stat status;
    if (fstat(file_, &status) || ftruncate(file_, bytes) || (address && pwrite(file_, address, bytes, 0) != ssize_t(bytes))) {
      die("cannot make a file in memory");
    }
    name = {getpid(), file_, device, status.st_ino, bytes};
    map(address);
  }

  // Opens another process's file, or returns null.
  static std::shared_ptr<Shared> open(const Name& name) {
    const std::string path = "/proc/" + std::to_string(name.process) + "/fd/" + std::to_string(name.file);
    struct stat status;
    if (stat(path.c_str(), &status) || status.st_ino != name.inode) return nullptr;
    const int file = ::open(path.c_str(), O_RDWR | O_CLOEXEC);
    return file < 0 ? nullptr : std::shared_ptr<Shared>(new Shared(name, file));
  }

  ~Shared() {
    if (borrowed_) {  // give malloc its pages back
      mmap(memory, name.bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
    } else {
      munmap(memory, name.bytes);
    }
    close(file_);
  }

  bool held_by(Side other) const {
    struct flock lock = {F_WRLCK, SEEK_SET, other, 1};
    return fcntl(file_, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
  }

  const Side side;
  Name name;
  void* memory;
  int opens = 1;

 private:
  Shared(const Name& name, int file) : side(kImporter), name(name), file_(file) { map(nullptr); }

  void map(void* address) {
    struct flock lock = {F_RDLCK, SEEK_SET, side, 1};
    borrowed_ = address;
    memory = mmap(address, name.bytes, PROT_READ | PROT_WRITE, MAP_SHARED | (address ? MAP_FIXED : 0), file_, 0);
    if (memory == MAP_FAILED || fcntl(file_, F_OFD_SETLK, &lock)) die("cannot map a file in memory");
  }

  int file_;
  bool borrowed_;
};

namespace {

// An exported event counts its recordings, in shared memory.
struct Counts {
  std::atomic<long> recorded, wanted, passed;
};

Counts& counts_of(const Shared& shared) { return *static_cast<Counts*>(shared.memory); }

bool exported(CUevent e) { return e->shared && e->shared->side == Shared::kOwner; }

// Runs queues as far as other processes have asked, for as long as any event is exported.
bool serving = false;
void serve() {
  for (;; std::this_thread::sleep_for(std::chrono::microseconds(200))) {
    const std::lock_guard lock(mutex);
    serving = false;
    for (const CUctx_st& c : devices) {
      for (CUevent e : c.events) {
        if (!exported(e)) continue;
        serving = true;
        if (const Counts& n = counts_of(*e->shared); n.wanted == n.recorded) e->mark->wait();
      }
    }
    if (!serving) return;
  }
}

bool reachable(int device, int other) { return device == other || setting("MILLRACE_STANDIN_PEERS", "yes") == "yes"; }

template <typename Handle>
Handle handle_of(const Shared& shared) {
  Handle handle = {};
  memcpy(handle.reserved, &shared.name, sizeof shared.name);
  return handle;
}

template <typename Handle>
CUresult open_handle(const CUctx_st& c, const Handle& handle, std::shared_ptr<Shared>* opened) {
  Shared::Name name;
  memcpy(&name, handle.reserved, sizeof name);
  if (name.process == getpid()) return CUDA_ERROR_INVALID_CONTEXT;  // handles are for other processes
  if (!reachable(c.number, name.device)) return CUDA_ERROR_PEER_ACCESS_UNSUPPORTED;
  return (*opened = Shared::open(name)) ? CUDA_SUCCESS : CUDA_ERROR_MAP_FAILED;
}

// Returns whether a context may read a range of device memory, its own or imported.
CUresult readable(const CUctx_st& c, CUdeviceptr from, size_t bytes) {
  for (const auto& [start, shared] : c.imports) {
    if (start <= from && from + bytes <= start + shared->name.bytes) {
      return shared->held_by(Shared::kOwner) ? CUDA_SUCCESS : CUDA_ERROR_ILLEGAL_ADDRESS;
    }
  }
  return within(c.memory, from, bytes) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult copy_on_device(CUctx_st& c, CUstream s, const CUctx_st& target, CUdeviceptr to, const CUctx_st& source,
                        CUdeviceptr from, size_t bytes) {
  if (!c.streams.count(s)) return CUDA_ERROR_INVALID_HANDLE;
  if (!within(target.memory, to, bytes)) return CUDA_ERROR_INVALID_VALUE;
  if (const CUresult error = readable(source, from, bytes)) return error;
  if (to < from + bytes && from < to + bytes) die("a copy overlaps itself");
  const double rate = within(target.memory, from, bytes) ? kDeviceRate : kPeerRate;
  return queue_copy(c, s, reinterpret_cast<void*>(to), reinterpret_cast<void*>(from), bytes, rate), CUDA_SUCCESS;
}

}  // namespace

void unexport_memory(CUctx_st& c, CUdeviceptr address) {
  const auto found = c.exports.extract(address);
  if (found && found.mapped()->held_by(Shared::kImporter)) die("memory was freed while another process had it mapped");
}

void abandon_exports(CUctx_st& c) {
  while (!c.exports.empty()) {
    const uintptr_t address = c.exports.begin()->first;
    c.exports.erase(address);
    c.memory.erase(address);
    free(reinterpret_cast<void*>(address));
  }
  for (CUevent e : std::set(c.events)) {
    if (exported(e)) destroy(c.events, e);
  }
}

void require_own(CUevent e) {
  if (e->shared && !exported(e)) die("only a query of another process's event is sure to return if that process dies");
}

std::function<void()> announce_record(CUevent e) {
  if (!e->shared) return [] {};
  return [weak = std::weak_ptr(e->shared), n = ++counts_of(*e->shared).recorded] {
    if (const auto shared = weak.lock()) counts_of(*shared).passed = std::max(n, counts_of(*shared).passed.load());
  };
}

}  // namespace standin

using namespace standin;

CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream s) {
  return in_context(__func__, kSkip, [&](CUctx_st& c) { return copy_on_device(c, s, c, to, c, from, bytes); });
}

CUresult cuMemcpyPeerAsync(CUdeviceptr to, CUcontext target, CUdeviceptr from, CUcontext source, size_t bytes, CUstream s) {
  return in_context(__func__, kSkip, [&](CUctx_st& c) {
    if (!target || !source || target->holds == 0 || source->holds == 0) return CUDA_ERROR_INVALID_CONTEXT;
    if (target != source && !target->peers.count(source)) die("a copy without peer access would pass through the host");
    return copy_on_device(c, s, *target, to, *source, from, bytes);
  });
}

CUresult cuCtxEnablePeerAccess(CUcontext peer, unsigned flags) {
  return in_context(__func__, kSkip, [&](CUctx_st& c) {
    if (!peer || peer == &c || peer->holds == 0) return CUDA_ERROR_INVALID_CONTEXT;
    if (flags) return CUDA_ERROR_INVALID_VALUE;
    if (!reachable(c.number, peer->number)) return CUDA_ERROR_PEER_ACCESS_UNSUPPORTED;
    return c.peers.insert(peer).second ? CUDA_SUCCESS : CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED;
  });
}

CUresult cuIpcGetMemHandle(CUipcMemHandle* handle, CUdeviceptr address) {
  return in_context(__func__, kSkip, [&](CUctx_st& c) {
    if (!c.memory.count(address)) return CUDA_ERROR_INVALID_VALUE;
    if (c.memory[address] % kPageBytes) die("exporting part of a page would share the allocations beside it");
    if (c.idle) return CUDA_ERROR_MAP_FAILED;
    auto& shared = c.exports[address];
    if (!shared) shared = std::make_shared<Shared>(reinterpret_cast<void*>(address), c.memory[address], c.number);
    return *handle = handle_of<CUipcMemHandle>(*shared), CUDA_SUCCESS;
  });
}

CUresult cuIpcOpenMemHandle(CUdeviceptr* address, CUipcMemHandle handle, unsigned flags) {
  return in_context(__func__, kSkip, [&](CUctx_st& c) {
    if (flags != CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS) return CUDA_ERROR_INVALID_VALUE;
    std::shared_ptr<Shared> shared;
    if (const CUresult error = open_handle(c, handle, &shared)) return error;
    for (const auto& [start, already] : c.imports) {
      if (already->name.inode == shared->name.inode) return already->opens++, *address = start, CUDA_SUCCESS;
    }
    return c.imports[*address = CUdeviceptr(shared->memory)] = shared, CUDA_SUCCESS;
  });
}

CUresult cuIpcCloseMemHandle(CUdeviceptr address) {
  return in_context(__func__, kProceed, [&](CUctx_st& c) {
    if (!c.imports.count(address)) return CUDA_ERROR_INVALID_VALUE;
    if (--c.imports[address]->opens == 0) c.imports.erase(address);
    return CUDA_SUCCESS;
  });
}

CUresult cuIpcGetEventHandle(CUipcEventHandle* handle, CUevent e) {
  return in_context(__func__, kSkip, [&](CUctx_st& c) {
    if (!c.events.count(e) || !e->interprocess) return CUDA_ERROR_INVALID_HANDLE;
    if (!e->shared) e->shared = std::make_shared<Shared>(nullptr, sizeof(Counts), c.number);
    if (!std::exchange(serving, true)) std::thread(serve).detach();
    return *handle = handle_of<CUipcEventHandle>(*e->shared), CUDA_SUCCESS;
  });
}

CUresult cuIpcOpenEventHandle(CUevent* e, CUipcEventHandle handle) {
  return in_context(__func__, kSkip, [&](CUctx_st& c) {
    std::shared_ptr<Shared> shared;
    if (const CUresult error = open_handle(c, handle, &shared)) return error;
    return c.events.insert(*e = new CUevent_st{false, false, shared}), CUDA_SUCCESS;
  });
}

CUresult cuEventDestroy(CUevent e) {
  return in_context(__func__, kProceed, [&](CUctx_st& c) {
    if (c.events.count(e) && exported(e) && e->shared->held_by(Shared::kImporter)) {
      die("an event was destroyed while another process had it open");
    }
    return destroy(c.events, e);
  });
}

// The event may belong to any context of this process.
CUresult cuEventQuery(CUevent e) {
  return in_context(__func__, kSkip, [&](CUctx_st&) {
    const auto owner = std::find_if(devices.begin(), devices.end(), [&](const CUctx_st& c) { return c.events.count(e); });
    if (owner == devices.end()) return CUDA_ERROR_INVALID_HANDLE;
    if (e->shared && !exported(e)) {
      Counts& n = counts_of(*e->shared);
      const long recorded = n.recorded;
      return n.passed == recorded ? CUDA_SUCCESS : (n.wanted = recorded, CUDA_ERROR_NOT_READY);
    }
    if (owner->lost) return CUDA_ERROR_ECC_UNCORRECTABLE;
    if (e->mark->passed || e->mark->length == 0) return CUDA_SUCCESS;
    return e->mark->wait(), CUDA_ERROR_NOT_READY;
  });
}
