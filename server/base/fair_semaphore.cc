#include "server/base/fair_semaphore.h"

#include <utility>

#include "core/base/fail.h"

namespace warptune::server {

void FairSemaphore::Permit::acquire() {
  std::unique_lock lock(semaphore_.mutex_);
  if (is_held_) return;
  if (semaphore_.free_ > 0) {
    --semaphore_.free_;
    is_held_ = true;
    return;
  }
  if (semaphore_.waiting_.size() == semaphore_.most_waiting_) fail(Code::kUnavailable, "the server is busy; try again");
  const auto in_line = semaphore_.waiting_.insert(semaphore_.waiting_.end(), this);
  for (bool is_wanted = true; is_wanted;) {
    const bool is_granted = granted_.wait_for(lock, kLongestPollInterval, [&] { return is_held_; });
    lock.unlock();
    is_wanted = !wanted_ || wanted_();
    if (is_granted && is_wanted) return;
    lock.lock();
  }
  if (!is_held_) semaphore_.waiting_.erase(in_line);
  fail(Code::kCancelled, "the call was cancelled while it waited for its turn");
}

void FairSemaphore::Permit::release() {
  const std::lock_guard lock(semaphore_.mutex_);
  if (!std::exchange(is_held_, false)) return;
  if (semaphore_.waiting_.empty()) {
    ++semaphore_.free_;
    return;
  }
  Permit& next = *semaphore_.waiting_.front();
  semaphore_.waiting_.pop_front();
  next.is_held_ = true;
  next.granted_.notify_one();
}

}  // namespace warptune::server
