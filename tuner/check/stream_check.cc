#include "tuner/check/stream_check.h"

#include <fmt/core.h>

namespace warptune::tuner {

// While a stream is captured, nothing that belongs to it runs. And if it is a blocking stream, CUDA refuses any use of
// the default stream meanwhile.
void check_stays_in_stream(GpuContext& gpu, OpenProblem& problem, const Runnable& candidate) {
  problem.restore_first_copy();
  problem.launch_on_first_copy(candidate, gpu.stream());  // A first call may set things up in any way.
  WARPTUNE_CUDA(cuCtxSynchronize);

  const std::span<char> tensors = problem.restore_first_copy();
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
    record_graph(stream, [&] { problem.launch_on_first_copy(candidate, stream); });
  } catch (const Error& error) {
    reject_fault("",
                 fmt::format("it works outside the stream that it is given: it uses the default stream, waits for the "
                             "GPU, or forks a stream and does not join it ({})",
                             error.what()));
  }
  if (checksum() != before)
    reject_fault("", "it works outside the stream that it is given: on a stream that does not fork from that one");
}

}  // namespace warptune::tuner
