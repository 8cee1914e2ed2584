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

// While a stream is captured, nothing that belongs to it runs. And if it is a blocking stream, CUDA refuses any use of
// the default stream meanwhile.
void OpenProblem::check_stays_in_stream(GpuContext& gpu, const Runnable& candidate) {
  restore_first_copy();
  launch_on_first_copy(candidate, gpu.stream());  // A first call may set things up in any way.
  WARPTUNE_CUDA(cuCtxSynchronize);

  const std::span<char> tensors = restore_first_copy();
  gpu.set_bytes(candidate.scratch.data(), 0xFF, candidate.scratch_bytes());
  const auto checksum = [&] {
    WARPTUNE_CUDA(cuCtxSynchronize);
    return gpu.checksum_of({tensors, {candidate.scratch.data(), static_cast<size_t>(candidate.scratch_bytes() + 15)}});
  };
  const reference::Word before = checksum();
  CUstream stream = nullptr;
  WARPTUNE_CUDA(cuStreamCreate, &stream, CU_STREAM_DEFAULT);
  const DriverHandle<CUstream> owned(stream, WARPTUNE_DRIVER(cuStreamDestroy));
  try {
    record_graph(stream, [&] { launch_on_first_copy(candidate, stream); });
  } catch (const Error& error) {
    reject_fault("",
                 fmt::format("it works outside the stream that it is given: it uses the default stream, waits for the "
                             "GPU, or forks a stream and does not join it ({})",
                             error.what()));
  }
  if (checksum() != before)
    reject_fault("", "it works outside the stream that it is given: on a stream that does not fork from that one");
}

void OpenProblem::audit_replays(const GpuContext& gpu, TimedGraphs graphs, AuditBudget& budget) {
  constexpr int kMostReplays = 8;
  constexpr double kShare = 0.15;
  for (int n = 0; n < 2 || (n < kMostReplays && budget.wants_more(kShare)); ++n) {
    const TimedGraph& graph = n % 2 == 0 ? graphs.separated : graphs.chained;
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
