#include "tuner/measure/checker.h"

#include <fmt/core.h>

#include <cmath>

#include "kernels/problem/problem.h"
#include "tuner/measure/bench.h"

namespace warptune::tuner {

using reference::Pattern;

int64_t Checker::bytes_for(const v1::Problem& problem) { return Reference::bytes_for(problem, 2); }

Checker::Checker(Workshop& workshop, const v1::Problem& problem, TensorSet& for_integers, TensorSet& for_normal,
                 Tolerance tolerance)
    : workshop_(workshop),
      problem_(problem),
      tolerance_(tolerance),
      reference_(workshop, problem),
      cases_{prepare(Pattern::kIntegers, for_integers), prepare(Pattern::kNormal, for_normal)} {}

Checker::Case Checker::prepare(Pattern pattern, TensorSet& set) {
  set.fill(workshop_, pattern);
  workshop_.set_bytes(findings_.data(), 0, findings_.bytes());
  return {pattern, set, reference_.bounds_for(set), collect(set)};
}

void Checker::check(const launch::Launcher& launcher, const DeviceBuffer& scratch) {
  for (Case& each : cases_) {
    const std::string fault = fault_in(run(each, launcher, scratch), each);
    if (fault.empty()) continue;
    workshop_.discard_counters();
    each.set.fill(workshop_, each.pattern);
    throw CandidateFailure(
        v1::Failure::KIND_WRONG,
        fmt::format("on {} {}", each.pattern == Pattern::kNormal ? "normal data" : "small integers", fault));
  }
}

Checker::Findings Checker::run(Case& each, const launch::Launcher& launcher, const DeviceBuffer& scratch) {
  if (each.set.pattern() != each.pattern) each.set.fill(workshop_, each.pattern);
  each.set.restore_output(workshop_);
  auto* on_device = findings_.data<Findings>();
  const int64_t scratch_bytes = launcher.launch().scratch_bytes();
  const auto hash_guard = [&](reference::Word* sum) {
    const char* guard = scratch.data() + (scratch_bytes + 15) / 16 * 16;
    workshop_.run("checksum", 1, reference::ChecksumArguments{guard, kGuardBytes - 16, sum});
  };
  workshop_.set_bytes(on_device, 0, findings_.bytes());
  workshop_.set_bytes(scratch.data(), 0xFF, scratch_bytes + kGuardBytes);
  hash_guard(&on_device->scratch_guard_before);

  launcher.run({each.set.tensors(), scalars_for(problem_), workshop_.stream(), scratch.data(),
                static_cast<size_t>(scratch_bytes)});

  reference_.compare(each.set, each.bounds, &on_device->verdict, tolerance_);
  hash_guard(&on_device->scratch_guard_after);
  each.set.restore_output(workshop_);
  return collect(each.set);
}

Checker::Findings Checker::collect(const TensorSet& set) {
  set.add_checksums(workshop_, findings_.data<Findings>()->checksums.data());
  Findings findings{};
  workshop_.download(&findings, findings_.data(), sizeof findings);
  return findings;
}

std::string Checker::fault_in(const Findings& findings, const Case& each) const {
  const std::string& output = output_of(problem_).name();
  if (const reference::Verdict& verdict = findings.verdict; verdict.wrong > 0) {
    const std::string wanted = verdict.low < verdict.high ? fmt::format("{:.9g} to {:.9g}", verdict.low, verdict.high)
                                                          : fmt::format("{:.9g}", verdict.low);
    return fmt::format("{} of {} checked elements are wrong: {} is {:.9g} and should be {}", verdict.wrong,
                       reference_.checked_elements(), reference_.meaning().element_at(verdict.place),
                       std::isnan(verdict.found) ? NAN : verdict.found, wanted);
  }
  for (int index = 0; index < problem_.tensors_size(); ++index) {
    if (findings.checksums.at(index) == each.untouched.checksums.at(index)) continue;
    const std::string& name = problem_.tensors(index).name();
    return name == output || name == problem_.inplace() ? fmt::format("it wrote outside the elements of {}", output)
                                                        : fmt::format("it wrote to its input {}", name);
  }
  return findings.scratch_guard_before == findings.scratch_guard_after ? "" : "it wrote past its workspace";
}

}  // namespace warptune::tuner
