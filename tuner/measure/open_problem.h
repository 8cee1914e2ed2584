// One problem's data on the GPU, as a bench uses it.
#pragma once

#include <functional>
#include <memory>

#include "kernels/jit/cubin_cache.h"
#include "tuner/measure/reference.h"
#include "tuner/measure/timer.h"

namespace warptune::tuner {

/// For modules, graphs and the libraries' own needs.
inline constexpr int64_t kReservedBytes = int64_t{384} << 20;

/// `scratch` has room for the launch's, and kGuardBytes more.
class OpenProblem {
 public:
  virtual ~OpenProblem() = default;

  /// As Bench's.
  virtual void check(const launch::Launcher& launcher, const DeviceBuffer& scratch) = 0;
  virtual void adopt(const launch::Launcher& launcher, const DeviceBuffer& scratch) = 0;

  virtual Rotation capture(const launch::Launcher& launcher, const DeviceBuffer& scratch) = 0;
  /// Queues what must happen before each replay of a rotation.
  virtual void prepare_replay() = 0;

  /// As Timer::intensity_of.
  [[nodiscard]] virtual double intensity() const = 0;
  [[nodiscard]] virtual double copy_us() const { return 0; }
};

// These throw kResourceExhausted if the problem does not fit in memory.
std::unique_ptr<OpenProblem> open_built_in(Workshop& workshop, Timer& timer, const v1::Problem& problem,
                                           Tolerance tolerance);
std::unique_ptr<OpenProblem> open_custom(Workshop& workshop, Timer& timer, const v1::Problem& problem,
                                         const jit::Artifacts& artifacts);

/// Throws unless the GPU has so many bytes free, besides the reserve. Returns how many more it has.
int64_t spare_bytes_after(int64_t bytes);

}  // namespace warptune::tuner
