#include "tuner/bench/custom_data.h"

#include <algorithm>

#include "core/base/fail.h"
#include "core/launch/shared_memory.h"
#include "core/problem/dtype.h"
#include "core/problem/layout.h"
#include "core/problem/problem.h"
#include "core/spec/definition.h"
#include "core/spec/elements.h"
#include "tuner/bench/tensor_set.h"

namespace warptune::tuner {
namespace {

int64_t room_for(const v1::Tensor& tensor) {
  return (span_bytes(tensor) + 1023) / 1024 * 1024 + 2 * CustomTensors::kMarginBytes;
}

void upload_repeated(const GpuContext& gpu, const std::string& first, char* to, int64_t bytes) {
  gpu.upload(to, first.data(), first.size());
  for (int64_t done = std::ssize(first); done < bytes; done *= 2) gpu.copy(to + done, to, std::min(done, bytes - done));
  WARPTUNE_CUDA(cuStreamSynchronize, gpu.stream());
}

void check_size(const v1::Tensor& tensor, int64_t bytes) {
  if (bytes == span_bytes(tensor)) return;
  fail(Code::kInvalidArgument,
       "a file for {} has {} elements, and at these sizes its shape is [{}]; make the two agree", tensor.name(),
       bytes / dtype_bytes(tensor.dtype()), format_extents(shape_of(tensor)));
}

/// Whether the references can tell what `changed`, which differs in that scalar alone, must give. An expression may
/// have the value written out, and a reference kernel may not take it.
bool references_follow(const v1::Problem& problem, const v1::Problem& changed, const std::string& scalar) {
  const v1::Kernel& kernel = problem.custom().definition();
  bool has_expression = false, is_in_expression = false;
  for (int index = 0; index < kernel.buffers_size(); ++index) {
    if (!kernel.buffers(index).has_expression()) continue;
    has_expression = true;
    is_in_expression |=
        spec::expression_problem(problem, index).text() != spec::expression_problem(changed, index).text();
  }
  if (has_expression && !is_in_expression) return false;
  return !kernel.has_reference_call() ||
         std::ranges::count(kernel.reference_call().arguments(), scalar, &v1::Kernel::Argument::scalar) > 0;
}

}  // namespace

int64_t CustomTensors::bytes_for(const v1::Problem& problem) {
  int64_t bytes = 0;
  for (const v1::Tensor& tensor : problem.tensors()) bytes += room_for(tensor);
  return bytes;
}

CustomTensors::CustomTensors(const v1::Problem& problem, char* memory) : memory_(memory, bytes_for(problem)) {
  for (const v1::Tensor& tensor : problem.tensors()) {
    regions_.emplace_back(memory, room_for(tensor));
    tensors_.push_back(memory + kMarginBytes);
    memory += room_for(tensor);
  }
}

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

bool can_halve(const v1::Kernel& kernel, const v1::Kernel::Buffer& buffer) {
  return !spec::is_output(buffer) && !is_integer(buffer.dtype()) &&
         (buffer.data().has_artifact() || buffer.data().has_shared()) && spec::reference_kind_of(kernel) == "majority";
}

void load_data(const GpuContext& gpu, const v1::Problem& problem, int tensor, const v1::Kernel::Data& data,
               const jit::Artifacts& artifacts, char* to) {
  const v1::Tensor& shape = problem.tensors(tensor);
  if (data.has_shared()) {
    check_size(shape, data.shared().bytes());
    return launch::read_shared_copy(data.shared(), to, gpu.stream());
  }
  const std::string first = data.has_artifact()
                                ? artifacts.get(data.artifact())
                                : spec::generate_elements(shape.dtype(), data, element_count(shape), tensor);
  if (data.has_artifact()) check_size(shape, std::ssize(first));
  upload_repeated(gpu, first, to, span_bytes(shape));
}

void regenerate_data(GpuContext& gpu, const v1::Problem& problem, int tensor, const Reseed& reseed, char* to) {
  const v1::Tensor& shape = problem.tensors(tensor);
  const v1::Kernel::Buffer& buffer = problem.custom().definition().buffers(tensor);
  const uint64_t seed = reseed.seed << 8 | static_cast<uint64_t>(tensor);
  if (has_any_scale(buffer)) {
    return fill_tensor(gpu, shape,
                       {.data = to,
                        .pattern = reference::Pattern::kNormal,
                        .seed = seed,
                        .scale_log2 = scale_within(shape.dtype(), reseed.scale_log2)});
  }
  constexpr int64_t kPeriod = 65'521;  // A prime. The host draws these slowly.
  upload_repeated(gpu,
                  spec::generate_elements(shape.dtype(), buffer.data(), std::min(element_count(shape), kPeriod), seed),
                  to, span_bytes(shape));
}

void halve_data(GpuContext& gpu, const v1::Tensor& tensor, char* at) {
  const int64_t count = span_bytes(tensor) / dtype_bytes(tensor.dtype());
  gpu.run("halve", gpu.blocks_for(count),
          reference::HalveArguments{at, static_cast<reference::Type>(tensor.dtype()), count});
}

void regenerate_few_elements(const GpuContext& gpu, const v1::Problem& problem, int tensor, uint64_t seed, char* to) {
  const v1::Tensor& shape = problem.tensors(tensor);
  const std::vector<int64_t> places = few_places_in(shape, seed);
  const std::string values = spec::generate_elements(
      shape.dtype(), problem.custom().definition().buffers(tensor).data(), std::ssize(places), seed + 1);
  const size_t size = dtype_bytes(shape.dtype());
  for (size_t n = 0; n < places.size(); ++n) gpu.upload(to + places[n], &values[n * size], size);
  WARPTUNE_CUDA(cuStreamSynchronize, gpu.stream());
}

std::optional<v1::Problem> with_other_scalars(const v1::Problem& problem) {
  std::optional<v1::Problem> other;
  for (int index = 0; index < problem.custom().definition().scalars_size(); ++index) {
    const v1::Problem& before = other ? *other : problem;
    v1::Problem changed = before;
    v1::Kernel::Scalar& scalar = *changed.mutable_custom()->mutable_definition()->mutable_scalars(index);
    const double factor = 3.0 / (4 + index);
    scalar.set_value(factor * (scalar.value() == 0 ? 0.5 : scalar.value()));
    if (references_follow(before, changed, scalar.name())) other = std::move(changed);
  }
  return other;
}

}  // namespace warptune::tuner
