// Taking turns at work that keeps a core busy.
#pragma once

#include <condition_variable>
#include <list>
#include <mutex>

#include "server/base/waiting.h"

namespace warptune::server {

/// Each call has a thread of its own. If a thousand of them ranked kernels at once, any other call would get a
/// thousandth of the processor. So a few work while the rest sleep, first come, first served. Thread-safe.
class Turns {
 public:
  explicit Turns(size_t at_once) : free_(at_once) {}

  /// One caller's place. It starts without a turn, and gives back the one that it has when it is destroyed.
  class Place {
   public:
    Place(Turns& turns, Wanted wanted) : turns_(turns), wanted_(std::move(wanted)) {}
    ~Place() { give_back(); }
    Place(const Place&) = delete;
    Place& operator=(const Place&) = delete;

    /// Waits for a turn, unless it has one. Throws kCancelled soon after it is no longer wanted.
    void take();
    void give_back();

   private:
    Turns& turns_;
    const Wanted wanted_;
    bool has_turn_ = false;
    std::condition_variable called_;
  };

 private:
  std::mutex mutex_;
  size_t free_;
  std::list<Place*> waiting_;
};

}  // namespace warptune::server
