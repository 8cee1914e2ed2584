#include "tuner/measure/custom_data.h"

#include "client/launch/shared_memory.h"
#include "kernels/problem/dtype.h"
#include "kernels/problem/layout.h"
#include "kernels/problem/problem.h"
#include "kernels/spec/definition.h"
#include "kernels/spec/elements.h"
#include "kernels/support/fail.h"
#include "tuner/measure/tensor_set.h"

namespace warptune::tuner {
namespace {

void upload_repeated(const Workshop& workshop, const std::string& first, char* to, int64_t bytes) {
  workshop.upload(to, first.data(), first.size());
  for (int64_t done = std::ssize(first); done < bytes; done *= 2)
    workshop.copy(to + done, to, std::min(done, bytes - done));
  WARPTUNE_CUDA(cuStreamSynchronize, workshop.stream());
}

void check_size(const v1::Tensor& tensor, int64_t bytes) {
  if (bytes == span_bytes(tensor)) return;
  fail(Code::kInvalidArgument,
       "a file for {} has {} elements, and at these sizes its shape is [{}]; make the two agree", tensor.name(),
       bytes / dtype_bytes(tensor.dtype()), format_extents(shape_of(tensor)));
}

}  // namespace

bool starts_with_data(const v1::Kernel::Buffer& buffer) {
  return !spec::is_output(buffer) || buffer.access() == v1::Kernel::Buffer::ACCESS_INOUT;
}

bool is_random(const v1::Kernel::Buffer& buffer) {
  const v1::Kernel::Data& data = buffer.data();
  return starts_with_data(buffer) &&
         (data.kind_case() == v1::Kernel::Data::KIND_NOT_SET || data.uniform().low() < data.uniform().high());
}

bool has_any_scale(const v1::Kernel::Buffer& buffer) {
  return is_random(buffer) && !buffer.data().has_uniform() && !is_integer(buffer.dtype());
}

void load_data(const Workshop& workshop, const v1::Problem& problem, int tensor, const v1::Kernel::Data& data,
               const jit::Artifacts& artifacts, char* to) {
  const v1::Tensor& shape = problem.tensors(tensor);
  if (data.has_shared()) {
    check_size(shape, data.shared().bytes());
    return launch::read_shared_copy(data.shared(), to, workshop.stream());
  }
  const std::string first = data.has_artifact()
                                ? artifacts.get(data.artifact())
                                : spec::generate_elements(shape.dtype(), data, element_count(shape), tensor);
  if (data.has_artifact()) check_size(shape, std::ssize(first));
  upload_repeated(workshop, first, to, span_bytes(shape));
}

void redraw_data(Workshop& workshop, const v1::Problem& problem, int tensor, const Redraw& redraw, char* to) {
  const v1::Tensor& shape = problem.tensors(tensor);
  const v1::Kernel::Buffer& buffer = problem.custom().definition().buffers(tensor);
  const uint64_t seed = redraw.seed << 8 | static_cast<uint64_t>(tensor);
  if (has_any_scale(buffer)) {
    return fill_tensor(workshop, shape,
                       {.data = to,
                        .pattern = reference::Pattern::kNormal,
                        .seed = seed,
                        .scale_log2 = scale_within(shape.dtype(), redraw.scale_log2)});
  }
  constexpr int64_t kPeriod = 65'521;  // A prime. The host draws these slowly.
  upload_repeated(workshop,
                  spec::generate_elements(shape.dtype(), buffer.data(), std::min(element_count(shape), kPeriod), seed),
                  to, span_bytes(shape));
}

}  // namespace warptune::tuner
