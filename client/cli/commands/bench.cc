#include <bit>

#include "client/cli/commands.h"
#include "client/cli/input.h"
#include "client/cli/output.h"
#include "client/rpc/json.h"
#include "core/base/environment.h"
#include "core/base/fail.h"
#include "core/launch/driver.h"
#include "core/launch/launcher.h"
#include "core/problem/dtype.h"
#include "core/problem/problem.h"
#include "core/spec/cases.h"
#include "core/spec/elements.h"
#include "core/spec/tensors.h"

namespace warptune::cli {
namespace {

/// Puts elements that come row by row where the tensor has them.
std::string with_gaps(const v1::Tensor& tensor, const std::string& elements) {
  if (spec::is_dense(tensor)) return elements;
  const int64_t size = dtype_bytes(tensor.dtype());
  std::string spread(span_bytes(tensor), '\0');
  for (int64_t item = 0; item < std::min(element_count(tensor), std::ssize(elements) / size); ++item) {
    int64_t offset = 0, rest = item;
    for (int axis = tensor.shape_size() - 1; axis >= 0; rest /= tensor.shape(axis--))
      offset += rest % tensor.shape(axis) * tensor.strides(axis);
    elements.copy(&spread[offset * size], size, item * size);
  }
  return spread;
}

/// Allocates and fills a tensor on the GPU. The memory lasts until the process ends.
void* filled_tensor(const v1::Tensor& tensor, const v1::Kernel::Data& data, uint64_t seed,
                    client::Connection& connection) {
  const int64_t size = dtype_bytes(tensor.dtype()), bytes = span_bytes(tensor);
  const std::string first = data.has_artifact() ? with_gaps(tensor, connection.get_artifact(data.artifact()))
                                                : spec::generate_elements(tensor.dtype(), data, bytes / size, seed);
  CUdeviceptr memory = 0;
  WARPTUNE_CUDA(cuMemAlloc, &memory, bytes + 16);
  memory += tensor.offset() * size;
  for (int64_t done = 0; done < bytes && !first.empty(); done += std::ssize(first))
    WARPTUNE_CUDA(cuMemcpyHtoD, memory + done, first.data(), std::min(std::ssize(first), bytes - done));
  return std::bit_cast<void*>(memory);
}

/// The problem with the candidate's tensors, and with their samples.
v1::Problem with_its_data(const v1::ShowCandidateResponse& shown, const Options& options,
                          client::Connection& connection) {
  v1::Problem problem = shown.problem();
  if (!problem.has_custom()) return problem;
  if (std::optional<spec::Spec> kernel = read_spec(options)) {
    add_cases(*kernel, problem);
    connection.put_missing_artifacts(kernel->artifacts);
  }
  const std::string layout = spec::layout_of(problem.custom().definition(), shown.candidate().config());
  return spec::problems_of_cases(spec::in_layout(problem, layout)).front();
}

/// Launches the kernel once in this process, and no other kernel, so that a profiler can wrap the command.
ExitStatus run_profile(const Options& options) {
  client::Connection connection(options.server, options.db);
  v1::ShowCandidateRequest request;
  *request.mutable_problem() = send_one_problem(options, connection);
  request.set_device(options.device);
  request.set_config(options.config);
  request.set_line_info(true);
  const v1::ShowCandidateResponse shown = connection.show_candidate(request);
  for (const auto& code : shown.kernels()) {
    if (code.key().empty()) fail(Code::kFailedPrecondition, "it does not compile:\n{}", code.log());
  }
  // A user who names a spec with host code intends to run that code.
  const bool allows = request.problem().custom().definition().call().is_host_code() ||
                      environment_variable("WARPTUNE_ALLOW_PLUGINS") == "1";
  const launch::Launcher launcher(
      shown.launch(), [&](const std::string& key) { return connection.get_artifact(key); },
      allows ? launch::Plugins::kAllowed : launch::Plugins::kRefused);

  const launch::ContextScope context(0);
  const v1::Problem problem = with_its_data(shown, options, connection);
  const v1::Kernel& kernel = problem.custom().definition();
  const bool has_own_data = problem.has_custom() && !problem.custom().has_computes();
  std::vector<void*> tensors;
  for (int n = 0; n < problem.tensors_size(); ++n)
    tensors.push_back(
        filled_tensor(problem.tensors(n), has_own_data ? kernel.buffers(n).data() : v1::Kernel::Data(), n, connection));
  if (!problem.inplace().empty())
    tensors[tensor_index(problem, shown.launch().output())] = tensors[tensor_index(problem, problem.inplace())];
  std::vector<double> scalars(problem.scalars_size(), 0.5);
  for (int n = 0; has_own_data && n < kernel.scalars_size(); ++n) scalars[n] = kernel.scalars(n).value();

  launcher.run({.tensors = tensors, .scalars = scalars});
  WARPTUNE_CUDA(cuCtxSynchronize);
  print_line(options.json ? client::to_json(shown.candidate(), {{"problem", problem.text()}})
                          : fmt::format("Launched {} once, unchecked: {} {}", problem.text(),
                                        shown.candidate().family(), shown.candidate().config()));
  return kDone;
}

}  // namespace

ExitStatus run_bench(const Options& options) {
  return options.profile ? run_profile(options) : submit_job(options, /*is_bench=*/true);
}

}  // namespace warptune::cli
