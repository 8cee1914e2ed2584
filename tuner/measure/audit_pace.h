// How many launches an audit verifies.
#pragma once

#include <chrono>

#include "tuner/measure/bench.h"

namespace warptune::tuner {

class AuditPace {
 public:
  explicit AuditPace(const AuditRequest& request) : fair_(request.fair_time), longest_(request.longest_time) {}

  /// Whether to go on, in a part of the audit that should end when `share` of the whole is done.
  [[nodiscard]] bool wants_more(double share) const {
    return launches_ < share * kMostLaunches &&
           elapsed() < share * (launches_ < share * kLeastLaunches ? longest_ : fair_);
  }

  [[nodiscard]] bool is_late() const { return elapsed() > longest_; }

  void count(int64_t launches) { launches_ += static_cast<int>(launches); }
  [[nodiscard]] int launches() const { return launches_; }

 private:
  /// A fault of one launch in a hundred escapes so many launches once in a thousand audits.
  static constexpr int kLeastLaunches = 700;
  static constexpr int kMostLaunches = 1500;

  [[nodiscard]] std::chrono::duration<double> elapsed() const { return std::chrono::steady_clock::now() - start_; }

  std::chrono::duration<double> fair_, longest_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  int launches_ = 0;
};

}  // namespace warptune::tuner
