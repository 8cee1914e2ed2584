#include "server/api/activity.h"

#include <absl/cleanup/cleanup.h>

#include "core/base/fail.h"

namespace warptune::server {

void Activity::run(const std::function<void()>& call) {
  std::unique_lock lock(mutex_);
  if (closed_) fail(Code::kUnavailable, "the server is shutting down; try again");
  ++calls_;
  called_ = true;
  lock.unlock();
  const absl::Cleanup end = [&] {
    lock.lock();
    --calls_;
    last_active_ = Clock::now();
  };
  call();
}

bool Activity::close_if_idle(Clock::duration linger, Clock::duration first_call_wait,
                             const std::function<bool()>& busy) {
  const std::lock_guard lock(mutex_);
  if (calls_ > 0 || busy()) {
    last_active_ = Clock::now();
  } else if (Clock::now() - last_active_ >= (called_ ? linger : first_call_wait)) {
    closed_ = true;
  }
  return closed_;
}

}  // namespace warptune::server
