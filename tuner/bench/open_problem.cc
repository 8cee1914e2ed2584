#include "tuner/bench/open_problem.h"

#include <random>

#include "core/base/fail.h"

namespace warptune::tuner {

void OpenProblem::adopt(const Runnable& /*candidate*/) {
  fail(Code::kInvalidArgument, "this problem has a reference of its own; name no other");
}

Vote OpenProblem::vote(const Runnable& candidate) {
  check(candidate);
  return {};
}

void OpenProblem::audit_replays(const GpuContext& gpu, const TimedGraph& graph, AuditBudget& budget) {
  constexpr int kMostReplays = 8;
  constexpr double kShare = 0.15;
  for (int n = 0; n == 0 || (n < kMostReplays && budget.wants_more(kShare)); ++n) {
    check_replay(graph.copies, [&] { graph.replay(gpu.stream()); });
    budget.count(graph.copies);
  }
}

int64_t spare_bytes_after(int64_t bytes) {
  const int64_t free = GpuContext::free_bytes(), needed = bytes + kReservedBytes;
  if (needed > free) {
    fail(Code::kResourceExhausted,
         "checking this problem takes {:.1f} GiB and the GPU has {:.1f} GiB free; free some, or use a smaller problem",
         static_cast<double>(needed) / 0x1p30, static_cast<double>(free) / 0x1p30);
  }
  return free - needed;
}

bool has_room_for(int64_t bytes) { return bytes + kReservedBytes <= GpuContext::free_bytes(); }

uint64_t fresh_seed() { return std::random_device()(); }

void reject_fault(std::string_view occasion, const std::string& fault) {
  if (fault.empty()) return;
  throw CandidateFailure(v1::Failure::KIND_WRONG, occasion.empty() ? fault : fmt::format("{}, {}", occasion, fault));
}

}  // namespace warptune::tuner
