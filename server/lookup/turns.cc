#include "server/lookup/turns.h"

#include <utility>

#include "core/base/fail.h"

namespace warptune::server {

void Turns::Place::take() {
  std::unique_lock lock(turns_.mutex_);
  if (has_turn_) return;
  if (turns_.free_ > 0) {
    --turns_.free_;
    has_turn_ = true;
    return;
  }
  const auto in_line = turns_.waiting_.insert(turns_.waiting_.end(), this);
  for (bool is_wanted = true; is_wanted;) {
    const bool is_called = called_.wait_for(lock, kLongestPollInterval, [&] { return has_turn_; });
    lock.unlock();
    is_wanted = !wanted_ || wanted_();
    if (is_called && is_wanted) return;
    lock.lock();
  }
  if (!has_turn_) turns_.waiting_.erase(in_line);
  fail(Code::kCancelled, "the call was cancelled while it waited for its turn");
}

void Turns::Place::give_back() {
  const std::lock_guard lock(turns_.mutex_);
  if (!std::exchange(has_turn_, false)) return;
  if (turns_.waiting_.empty()) {
    ++turns_.free_;
    return;
  }
  Place& next = *turns_.waiting_.front();
  turns_.waiting_.pop_front();
  next.has_turn_ = true;
  next.called_.notify_one();
}

}  // namespace warptune::server
