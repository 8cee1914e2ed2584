// What the GPUs do for this process, as CUPTI records it.
#pragma once

#include <cstdint>
#include <vector>

namespace warptune::client {

/// A kernel, a copy or a memset. Its times are 0 if it has not ended. They are in CUPTI's ticks: nanoseconds, unless a
/// profiler has given CUPTI another clock.
struct Activity {
  uint64_t start, end;
  uint32_t device;
};

/// Records while it exists. Throws kFailedPrecondition if CUPTI is missing or refuses, or if there is another.
class ActivityRecorder {
 public:
  ActivityRecorder();
  ~ActivityRecorder();
  ActivityRecorder(const ActivityRecorder&) = delete;
  ActivityRecorder& operator=(const ActivityRecorder&) = delete;

  /// What has been queued since the last call.
  std::vector<Activity> take();
};

}  // namespace warptune::client
