// Streams and events. Nothing queued runs until something waits for it, so the
// host reads NaNs or stale data wherever it, or a stream, fails to wait.
#pragma once

#include <deque>
#include <functional>
#include <memory>

namespace standin {

// Timed work returns its seconds on the virtual clock, at speed 1.
using TimedWork = std::function<double()>;

class Queue {
 public:
  double virtual_seconds = 0;  // that the work which has run would have taken

  // Returns the length that the queue has reached, counting work already run.
  size_t push(std::function<void()> work) {
    pending_.push_back(std::move(work));
    return done_ + pending_.size();
  }

  void push_timed(TimedWork work) {
    push([this, work] { virtual_seconds += work(); });
  }

  void run_to(size_t length) {
    while (done_ < length) {
      const auto work = std::move(pending_.front());
      pending_.pop_front();
      done_++;
      work();
    }
  }

  void drain() { run_to(done_ + pending_.size()); }

  void discard() {
    done_ += pending_.size();
    pending_.clear();
  }

 private:
  std::deque<std::function<void()>> pending_;
  size_t done_ = 0;
};

class Shared;  // see peer.cc

// A mark is one recording of an event.
struct Mark {
  std::weak_ptr<Queue> queue;
  size_t length = 0;
  bool passed = false;
  double seconds = 0;  // when it passed

  void wait() const {
    if (const auto q = queue.lock()) q->run_to(length);
  }
};

}  // namespace standin

struct CUstream_st {
  std::shared_ptr<standin::Queue> queue = std::make_shared<standin::Queue>();
};

struct CUevent_st {
  bool timed, interprocess;
  std::shared_ptr<standin::Shared> shared;  // if it has been exported or imported
  std::shared_ptr<standin::Mark> mark = std::make_shared<standin::Mark>();
};
