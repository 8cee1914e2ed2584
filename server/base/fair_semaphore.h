// Limits how many calls do processor-heavy work at once.
#pragma once

#include <condition_variable>
#include <cstdint>
#include <list>
#include <mutex>

#include "server/base/waiting.h"

namespace warptune::server {

/// Each call has a thread of its own. If a thousand of them ranked kernels at once, any other call would get a
/// thousandth of the processor. So a few work while the rest sleep, first come, first served. Thread-safe.
class FairSemaphore {
 public:
  explicit FairSemaphore(size_t at_once, size_t most_waiting = SIZE_MAX)
      : most_waiting_(most_waiting), free_(at_once) {}

  /// One caller's permit. It starts out not held, and is released when it is destroyed.
  class Permit {
   public:
    Permit(FairSemaphore& semaphore, Wanted wanted) : semaphore_(semaphore), wanted_(std::move(wanted)) {}
    ~Permit() { release(); }
    Permit(const Permit&) = delete;
    Permit& operator=(const Permit&) = delete;

    /// Waits for the permit, unless it is held. Throws kUnavailable if too many wait already, and kCancelled soon
    /// after it stops being wanted.
    void acquire();
    void release();

   private:
    FairSemaphore& semaphore_;
    const Wanted wanted_;
    bool is_held_ = false;
    std::condition_variable granted_;
  };

 private:
  const size_t most_waiting_;
  std::mutex mutex_;
  size_t free_;
  std::list<Permit*> waiting_;
};

}  // namespace warptune::server
