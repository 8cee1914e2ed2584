#include "tuner/check/stream_check.h"

#include <fmt/core.h>

namespace warptune::tuner {
namespace {

/// Waits for all streams first.
reference::Word checksum_of(Workshop& workshop, std::span<char> tensors, const Runnable& candidate) {
  WARPTUNE_CUDA(cuCtxSynchronize);
  const DeviceBuffer sum(sizeof(reference::Word));
  workshop.set_bytes(sum.data(), 0, sum.bytes());
  workshop.add_checksum(tensors, sum.data<reference::Word>());
  workshop.add_checksum({candidate.scratch.data(), static_cast<size_t>(candidate.scratch_bytes() + 15)},
                        sum.data<reference::Word>());
  reference::Word hash = 0;
  workshop.download(&hash, sum.data(), sizeof hash);
  return hash;
}

}  // namespace

// While a stream is captured, nothing that belongs to it runs. And if it is a blocking stream, CUDA refuses any use of
// the default stream meanwhile.
void check_stays_in_stream(Workshop& workshop, OpenProblem& problem, const Runnable& candidate) {
  problem.restore_first_copy();
  problem.launch_on_first_copy(candidate, workshop.stream());  // A first call may set things up in any way.
  WARPTUNE_CUDA(cuCtxSynchronize);

  const std::span<char> tensors = problem.restore_first_copy();
  workshop.set_bytes(candidate.scratch.data(), 0xFF, candidate.scratch_bytes());
  const reference::Word before = checksum_of(workshop, tensors, candidate);
  CUstream stream = nullptr;
  WARPTUNE_CUDA(cuStreamCreate, &stream, CU_STREAM_DEFAULT);
  const DriverHandle<CUstream> owned(stream, WARPTUNE_DRIVER(cuStreamDestroy));
  try {
    record_graph(stream, [&] { problem.launch_on_first_copy(candidate, stream); });
  } catch (const Error& error) {
    refuse_for("",
               fmt::format("it works outside the stream that it is given: it uses the default stream, waits for the "
                           "GPU, or forks a stream and does not join it ({})",
                           error.what()));
  }
  if (checksum_of(workshop, tensors, candidate) != before)
    refuse_for("", "it works outside the stream that it is given: on a stream that does not fork from that one");
}

}  // namespace warptune::tuner
