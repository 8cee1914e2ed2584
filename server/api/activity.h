#pragma once

#include <chrono>
#include <functional>
#include <mutex>

namespace warptune::server {

/// Counts calls under way, so that an embedded server can leave without cutting one off. Thread-safe.
class Activity {
 public:
  using Clock = std::chrono::steady_clock;

  /// Runs one call. Throws kUnavailable instead once the activity is closed.
  void run(const std::function<void()>& call);

  /// To be polled. Closes, and returns true, if there has been no call and no `busy` work for `linger`, or for
  /// `first_call_wait` if no call has come yet. No call can start work between the look at `busy` and the closing.
  bool close_if_idle(Clock::duration linger, Clock::duration first_call_wait, const std::function<bool()>& busy);

 private:
  std::mutex mutex_;
  int calls_ = 0;
  bool called_ = false;
  bool closed_ = false;
  Clock::time_point last_active_ = Clock::now();
};

}  // namespace warptune::server
