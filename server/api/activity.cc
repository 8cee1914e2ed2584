#include "server/api/activity.h"

#include "core/base/fail.h"

namespace warptune::server {

Activity::Call::Call(Activity& activity) : activity_(activity) {
  const std::lock_guard lock(activity_.mutex_);
  if (activity_.closed_) fail(Code::kUnavailable, "the server is shutting down; try again");
  ++activity_.calls_;
  activity_.called_ = true;
}

Activity::Call::~Call() {
  const std::lock_guard lock(activity_.mutex_);
  --activity_.calls_;
  activity_.last_active_ = Clock::now();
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
