#pragma once

#include <deque>
#include <memory>
#include <mutex>
#include <string>
#include <unordered_map>

namespace warptune::server {

/// The latest values of something slow, by key. Thread-safe.
template <class Value>
class Recent {
 public:
  using Shared = std::shared_ptr<const Value>;

  explicit Recent(size_t capacity) : capacity_(capacity) {}

  /// Null if it is not known.
  [[nodiscard]] Shared find(const std::string& key) const {
    const std::lock_guard lock(mutex_);
    const auto found = values_.find(key);
    return found == values_.end() ? nullptr : found->second;
  }

  /// A null value forgets the key.
  Shared put(const std::string& key, Shared value) {
    const std::lock_guard lock(mutex_);
    if (values_.insert_or_assign(key, value).second) order_.push_back(key);
    if (order_.size() > capacity_) {
      values_.erase(order_.front());
      order_.pop_front();
    }
    return value;
  }

  /// No lock is held while `make` runs.
  template <class Make>
  Shared get(const std::string& key, const Make& make) {
    const Shared known = find(key);
    return known ? known : put(key, std::make_shared<const Value>(make()));
  }

 private:
  const size_t capacity_;
  mutable std::mutex mutex_;
  std::unordered_map<std::string, Shared> values_;
  std::deque<std::string> order_;
};

}  // namespace warptune::server
