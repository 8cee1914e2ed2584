// Times whatever this process queues on a GPU, on any stream and by any library.
#pragma once

#include <memory>

#include "client/library/activity.h"
#include "core/launch/driver.h"
#include "warptune/v1/tuner.pb.h"

namespace warptune::client {

class Tracer {
 public:
  struct Sample {
    double busy_us;  ///< How long any of the work was running.
    int64_t operations;
  };

  /// It is for the thread's current context. Throws kFailedPrecondition if there is none.
  Tracer();

  /// Leaves the GPU idle, and its L2 clean and cold.
  void begin_sample();
  /// Waits for all the work since. Throws kInvalidArgument if some of it went to another GPU.
  Sample end_sample();

  /// The device, and its conditions now and when this was made.
  v1::RecordTimingsRequest describe();

 private:
  using Owned = std::unique_ptr<void, void (*)(void*)>;

  void run(const char* kernel, unsigned blocks, unsigned threads, unsigned long long count);
  /// Has a kernel read the GPU's clock for a while. That shows whether others use the GPU, and how long a tick is.
  void watch();

  CUdevice gpu_;
  v1::Device device_;
  size_t sweep_bytes_;
  Owned module_, sweep_;
  ActivityRecorder recorder_;
  double us_in_tick_ = 0;
  bool was_shared_ = false;
};

}  // namespace warptune::client
