// One problem's data on the GPU, as a bench uses it.
#pragma once

#include <functional>
#include <memory>
#include <span>

#include "kernels/jit/cubin_cache.h"
#include "tuner/check/audit_budget.h"
#include "tuner/check/reference.h"
#include "tuner/timing/timer.h"

namespace warptune::tuner {

/// This much device memory is left for modules, graphs and the libraries' own needs.
inline constexpr int64_t kReservedBytes = int64_t{384} << 20;

/// An audit shifts tensors by this, and at its end by twice as much, to addresses that no earlier launch has had.
inline constexpr int64_t kShiftBytes = 768;

/// A candidate, ready to launch. `scratch` has room for the launch's, and kGuardBytes more.
struct Runnable {
  const launch::Launcher& launcher;
  const DeviceBuffer& scratch;

  [[nodiscard]] int64_t scratch_bytes() const { return launcher.launch().scratch_bytes(); }
  void launch(std::span<void* const> tensors, std::span<const double> scalars, CUstream stream) const {
    launcher.run({tensors, scalars, stream, scratch.data(), static_cast<size_t>(scratch_bytes())});
  }
};

/// A candidate's graph of each Spacing.
struct TimedGraphs {
  const TimedGraph& separated;
  const TimedGraph& chained;
};

/// Its tensors exist in several copies with the same contents. Whatever finds a fault throws a CandidateFailure.
class OpenProblem {
 public:
  virtual ~OpenProblem() = default;

  // These do as the methods of Bench that have their names.
  virtual void check(const Runnable& candidate) = 0;
  virtual void adopt(const Runnable& candidate);
  virtual Vote vote(const Runnable& candidate);
  /// `judges` give the expected outputs on new data: a reference kernel, or other configurations.
  virtual void audit(const Runnable& candidate, TimedGraphs graphs, std::span<const Runnable> judges,
                     AuditBudget& budget) = 0;

  /// Host code could do its work on another stream than it is given, where no timer would see it. All the candidate's
  /// work must be queued on its stream, or fork from it and join it.
  void check_stays_in_stream(GpuContext& gpu, const Runnable& candidate);

  /// Puts the first copy into the state that a check starts from, and returns all its memory.
  virtual std::span<char> restore_first_copy() = 0;

  virtual TimedGraph capture(const Runnable& candidate, Spacing spacing) = 0;
  /// Queues what must happen before each replay of a timed graph.
  virtual void prepare_replay() = 0;
  /// Poisons the outputs of the first `copies`, has `replay` launch the graph, and verifies what that wrote there.
  virtual void check_replay(int64_t copies, const std::function<void()>& replay) = 0;

  /// The share of the time that is arithmetic, as Timer::intensity_of() gives it.
  [[nodiscard]] virtual double intensity() const = 0;
  [[nodiscard]] virtual double copy_us() const { return 0; }

 protected:
  virtual void launch_on_first_copy(const Runnable& candidate, CUstream stream) = 0;

  /// The start of an audit: replays of both timed graphs, with every copy verified. Launches that follow each other
  /// closely may race where lone ones do not.
  void audit_replays(const GpuContext& gpu, TimedGraphs graphs, AuditBudget& budget);
};

// These throw kResourceExhausted if the problem does not fit in memory.
std::unique_ptr<OpenProblem> open_built_in(GpuContext& gpu, Timer& timer, const v1::Problem& problem,
                                           Tolerance tolerance);
std::unique_ptr<OpenProblem> open_custom(GpuContext& gpu, Timer& timer, const v1::Problem& problem,
                                         const jit::Artifacts& artifacts);

/// Throws unless the GPU has so many bytes free, besides the reserve. Returns how many more it has.
int64_t spare_bytes_after(int64_t bytes);

/// Whether the GPU has so many bytes free, besides the reserve.
bool has_room_for(int64_t bytes);

/// A seed that no kernel can foresee.
uint64_t fresh_seed();

/// Throws a CandidateFailure of KIND_WRONG, unless `fault` is empty. `occasion` goes before it.
void reject_fault(std::string_view occasion, const std::string& fault);

}  // namespace warptune::tuner
