// Keeps the GPU below its power limit, so that a time does not depend on what ran before it.
//
// An H100 that multiplies without a pause lowers its clock by a tenth within 0.1 s, and then wanders. With pauses of
// half the working time it holds its times to a few parts in a thousand.
#pragma once

#include <algorithm>
#include <chrono>
#include <thread>

namespace warptune::tuner {

class Pacer {
 public:
  using Clock = std::chrono::steady_clock;

  /// Notes work that began at `start` and has just ended. `intensity` is 1 if the tensor cores were its limit.
  void worked_since(Clock::time_point start, double intensity) {
    const Clock::time_point now = Clock::now();
    const auto rest = std::chrono::duration_cast<Clock::duration>((now - start) * kRestPerWork * intensity);
    rested_at_ = now + std::min(std::max(rested_at_, start) - start + rest, kLongestRest);
  }

  void rest() const { std::this_thread::sleep_until(rested_at_); }

 private:
  static constexpr double kRestPerWork = 0.6;
  static constexpr Clock::duration kLongestRest = std::chrono::milliseconds(100);

  Clock::time_point rested_at_;
};

}  // namespace warptune::tuner
