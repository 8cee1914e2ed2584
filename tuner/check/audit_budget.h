// How many launches an audit verifies.
#pragma once

#include <chrono>

#include "tuner/bench/bench.h"

namespace warptune::tuner {

class AuditBudget {
 public:
  explicit AuditBudget(const AuditRequest& request) : fair_(request.fair_time), longest_(request.longest_time) {}

  /// Whether to go on, in a part of the audit that should end when `share` of the whole is done.
  [[nodiscard]] bool wants_more(double share) const {
    const auto is_short_of = [&](int launches, std::chrono::duration<double> time) {
      return launches_ < share * launches && elapsed() < share * time;
    };
    return is_short_of(kMostLaunches, fair_) || is_short_of(kUsualLaunches, kBriefTime) ||
           is_short_of(kLeastLaunches, longest_ + excused_);
  }

  [[nodiscard]] bool is_late() const { return elapsed() > longest_; }

  /// Keeps the time spent so far, as on a slow reference, from cutting short the least number of launches.
  void excuse_time_so_far() { excused_ = elapsed(); }

  void count(int64_t launches) { launches_ += static_cast<int>(launches); }
  [[nodiscard]] int launches() const { return launches_; }

 private:
  // A fault of one launch in a hundred escapes these once in 100 audits, once in 1,000, and once in 3 million.
  static constexpr int kLeastLaunches = 460, kUsualLaunches = 700, kMostLaunches = 1500;
  static constexpr std::chrono::milliseconds kBriefTime{80};

  [[nodiscard]] std::chrono::duration<double> elapsed() const { return std::chrono::steady_clock::now() - start_; }

  std::chrono::duration<double> fair_, longest_, excused_{0};
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  int launches_ = 0;
};

}  // namespace warptune::tuner
