#include "tuner/check/checker.h"

#include <fmt/core.h>

#include <cmath>

#include "core/problem/problem.h"

namespace warptune::tuner {
namespace {

constexpr double kMostQuickFlops = 2e10;

}  // namespace

int64_t Checker::bytes_for(const v1::Problem& problem) { return Reference::bytes_for(problem, 4); }

Checker::Checker(GpuContext& gpu, const v1::Problem& problem, Tolerance tolerance)
    : gpu_(gpu),
      problem_(problem),
      tolerance_(tolerance),
      reference_(gpu, problem),
      quick_reference_(gpu, problem, true, kMostQuickFlops) {}

std::string Checker::fault_in_launch(const Runnable& candidate, const TensorSet& set, Case& expected) {
  reference::Word* const guard_hashes = on_device()->scratch_guard.data();
  const std::span<const char> guard(candidate.scratch.data() + (candidate.scratch_bytes() + 15) / 16 * 16,
                                    kGuardBytes - 16);
  set.restore_output(gpu_);
  gpu_.set_bytes(guard_hashes, 0, sizeof(DeviceReport::scratch_guard));
  gpu_.set_bytes(candidate.scratch.data(), 0xFF, candidate.scratch_bytes() + kGuardBytes);
  gpu_.add_checksum(guard, guard_hashes);
  candidate.launch(set.tensors(), scalars_for(problem_), gpu_.stream());
  gpu_.add_checksum(guard, guard_hashes + 1);

  if (std::string fault = fault_in_output(set, expected); !fault.empty()) return fault;
  if (std::string fault = fault_beside_output(set, expected); !fault.empty()) return fault;
  const auto [before, after] = gpu_.fetch(&on_device()->scratch_guard);
  return before == after ? "" : "it wrote past its workspace";
}

std::string Checker::fault_in_output(const TensorSet& set, Case& expected) {
  const reference::Word checksum = gpu_.checksum_of({set.output_region()});
  if (checksum == expected.verified_output) return "";

  reference::WrongElements* const on_gpu = &on_device()->wrong_elements;
  gpu_.set_bytes(on_gpu, 0, sizeof *on_gpu);
  expected.reference->compare(set, expected.bounds, on_gpu, tolerance_, /*describes_worst=*/false);
  if (gpu_.fetch(on_gpu).wrong == 0) {
    expected.verified_output = checksum;
    return "";
  }
  expected.reference->compare(set, expected.bounds, on_gpu, tolerance_, /*describes_worst=*/true);
  const reference::WrongElements worst = gpu_.fetch(on_gpu);
  const std::string wanted = worst.low < worst.high ? fmt::format("from {:.9g} to {:.9g}", worst.low, worst.high)
                                                    : fmt::format("exactly {:.9g}", worst.low);
  const bool is_widened = tolerance_.rtol > 0 || tolerance_.atol > 0;
  return fmt::format(
      "{} of {} checked elements are wrong. The worst, {}, is {:.9g} and should be {}{}", worst.wrong,
      expected.reference->checked_elements(), reference_.views().element_at(worst.place),
      std::isnan(worst.found) ? NAN : worst.found, wanted,
      is_widened ? fmt::format(", within rtol {:g} and atol {:g}", tolerance_.rtol, tolerance_.atol) : "");
}

std::string Checker::fault_beside_output(const TensorSet& set, Case& expected) {
  set.restore_output(gpu_);
  gpu_.set_bytes(on_device()->checksums.data(), 0, sizeof(Checksums));
  set.add_checksums(gpu_, on_device()->checksums.data());
  const Checksums checksums = gpu_.fetch(&on_device()->checksums);
  if (!expected.untouched) expected.untouched = checksums;

  const std::string& output = output_of(problem_).name();
  for (int index = 0; index < problem_.tensors_size(); ++index) {
    if (checksums.at(index) == expected.untouched->at(index)) continue;
    const std::string& name = problem_.tensors(index).name();
    return name == output || name == problem_.inplace() ? fmt::format("it wrote outside the elements of {}", output)
                                                        : fmt::format("it wrote to its input {}", name);
  }
  return "";
}

}  // namespace warptune::tuner
