#include "tuner/bench/custom_data.h"

#include <algorithm>

#include "core/base/fail.h"
#include "core/launch/shared_memory.h"
#include "core/problem/dtype.h"
#include "core/problem/layout.h"
#include "core/problem/problem.h"
#include "core/spec/definition.h"
#include "core/spec/elements.h"
#include "core/spec/tensors.h"
#include "tuner/bench/tensor_set.h"

namespace warptune::tuner {
namespace {

using Way = reference::StridedArguments::Way;

int64_t room_for(const v1::Tensor& tensor) {
  return (span_bytes(tensor) + 1023) / 1024 * 1024 + 2 * CustomTensors::kMarginBytes;
}

void upload_repeated(const GpuContext& gpu, const std::string& first, char* to, int64_t bytes) {
  gpu.upload(to, first.data(), first.size());
  for (int64_t done = std::ssize(first); done < bytes; done *= 2) gpu.copy(to + done, to, std::min(done, bytes - done));
  WARPTUNE_CUDA(cuStreamSynchronize, gpu.stream());
}

void check_size(const v1::Tensor& tensor, int64_t bytes) {
  if (bytes == span_bytes(spec::densely(tensor))) return;
  fail(Code::kInvalidArgument,
       "a file for {} has {} elements, and at these sizes its shape is [{}]; make the two agree", tensor.name(),
       bytes / dtype_bytes(tensor.dtype()), format_extents(shape_of(tensor)));
}

void move_strided(GpuContext& gpu, const v1::Tensor& tensor, reference::StridedArguments arguments) {
  arguments.element_bytes = dtype_bytes(tensor.dtype());
  arguments.count = element_count(tensor);
  arguments.axes = tensor.shape_size();
  std::ranges::copy(tensor.shape(), arguments.extents);
  std::ranges::copy(tensor.strides(), arguments.strides);
  gpu.run("move_strided", gpu.blocks_for(arguments.count), arguments);
}

/// Has `write` fill a dense array, and puts that into the tensor's elements.
template <class Write>
void write_elements(GpuContext& gpu, const v1::Tensor& tensor, char* to, Write write) {
  if (spec::is_dense(tensor)) return write(to, span_bytes(tensor));
  const DeviceBuffer dense(span_bytes(spec::densely(tensor)));
  write(dense.data(), dense.bytes());
  move_strided(gpu, tensor, {Way::kScatter, to, dense.data()});
  WARPTUNE_CUDA(cuStreamSynchronize, gpu.stream());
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

bool is_random(const v1::Kernel::Buffer& buffer) {
  const v1::Kernel::Data& data = buffer.data();
  return spec::starts_with_data(buffer) &&
         (data.kind_case() == v1::Kernel::Data::KIND_NOT_SET || data.uniform().low() < data.uniform().high());
}

bool has_any_scale(const v1::Problem& problem, int tensor) {
  const v1::Kernel::Buffer& buffer = problem.custom().definition().buffers(tensor);
  return is_random(buffer) && !buffer.data().has_uniform() && !is_integer(problem.tensors(tensor).dtype());
}

bool can_halve(const v1::Problem& problem, int tensor) {
  const v1::Kernel& kernel = problem.custom().definition();
  const v1::Kernel::Buffer& buffer = kernel.buffers(tensor);
  return !spec::is_output(buffer) && !is_integer(problem.tensors(tensor).dtype()) &&
         (buffer.data().has_artifact() || buffer.data().has_shared()) && spec::reference_kind_of(kernel) == "majority";
}

void set_elements(GpuContext& gpu, const v1::Tensor& tensor, char* at, unsigned char byte) {
  if (spec::is_dense(tensor)) return gpu.set_bytes(at, byte, span_bytes(tensor));
  move_strided(gpu, tensor, {Way::kFill, at, nullptr, byte});
}

void gather_elements(GpuContext& gpu, const v1::Tensor& tensor, const char* from, char* to) {
  move_strided(gpu, tensor, {Way::kGather, const_cast<char*>(from), to});
}

void load_data(GpuContext& gpu, const v1::Tensor& tensor, const v1::Kernel::Data& data, uint64_t seed,
               const jit::Artifacts& artifacts, char* to) {
  write_elements(gpu, tensor, to, [&](char* dense, int64_t bytes) {
    if (data.has_shared()) {
      check_size(tensor, data.shared().bytes());
      return launch::read_shared_copy(data.shared(), dense, gpu.stream());
    }
    const std::string first = data.has_artifact()
                                  ? artifacts.get(data.artifact())
                                  : spec::generate_elements(tensor.dtype(), data, element_count(tensor), seed);
    if (data.has_artifact()) check_size(tensor, std::ssize(first));
    upload_repeated(gpu, first, dense, bytes);
  });
}

void regenerate_data(GpuContext& gpu, const v1::Problem& problem, int tensor, const Reseed& reseed, char* to) {
  const v1::Tensor& shape = problem.tensors(tensor);
  const v1::Kernel::Buffer& buffer = problem.custom().definition().buffers(tensor);
  const uint64_t seed = reseed.seed << 8 | static_cast<uint64_t>(tensor);
  if (has_any_scale(problem, tensor)) {
    return fill_tensor(gpu, shape,
                       {.data = to,
                        .pattern = reference::Pattern::kNormal,
                        .seed = seed,
                        .scale_log2 = scale_within(shape.dtype(), reseed.scale_log2)});
  }
  constexpr int64_t kPeriod = 65'521;  // A prime. The host draws these slowly.
  const std::string first =
      spec::generate_elements(shape.dtype(), buffer.data(), std::min(element_count(shape), kPeriod), seed);
  write_elements(gpu, shape, to, [&](char* dense, int64_t bytes) { upload_repeated(gpu, first, dense, bytes); });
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

}  // namespace warptune::tuner
