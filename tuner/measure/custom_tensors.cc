#include "tuner/measure/custom_tensors.h"

#include "kernels/problem/dtype.h"
#include "kernels/problem/layout.h"
#include "kernels/problem/problem.h"
#include "kernels/spec/definition.h"
#include "kernels/spec/elements.h"
#include "kernels/support/fail.h"

namespace warptune::tuner {
namespace {

/// Unlike an input's margins, so that a copy that runs past both ends shows.
constexpr unsigned char kOutputMargin = 0xA5;

int64_t room_for(const v1::Tensor& tensor) {
  return (span_bytes(tensor) + 1023) / 1024 * 1024 + 2 * CustomTensors::kMarginBytes;
}

}  // namespace

int64_t CustomTensors::bytes_for(const v1::Problem& problem) {
  int64_t bytes = 0;
  for (const v1::Tensor& tensor : problem.tensors()) bytes += room_for(tensor);
  return bytes;
}

CustomTensors::CustomTensors(Workshop& workshop, const v1::Problem& problem, const jit::Artifacts& artifacts,
                             int64_t copies)
    : workshop_(workshop),
      problem_(problem),
      artifacts_(artifacts),
      original_(bytes_for(problem)),
      copies_(copies * original_.bytes()) {
  int64_t start = 0;
  for (int index = 0; const v1::Kernel::Buffer& buffer : problem.custom().definition().buffers()) {
    const v1::Tensor& tensor = problem.tensors(index);
    offsets_.push_back(start + kMarginBytes);
    workshop.set_bytes(original_.data() + start, spec::is_output(buffer) ? kOutputMargin : kPoison, room_for(tensor));
    if (spec::is_output(buffer) && buffer.access() != v1::Kernel::Buffer::ACCESS_INOUT) {
      workshop.set_bytes(original_at(index), kPoison, span_bytes(tensor));
    } else {
      load(index, buffer.data(), original_at(index));
    }
    start += room_for(tensor);
    ++index;
  }
  for (int64_t copy = 0; copy < copies; ++copy) restore(copy);
}

void CustomTensors::load(int tensor, const v1::Kernel::Data& data, char* to) const {
  const v1::Tensor& shape = problem_.tensors(tensor);
  const int64_t bytes = span_bytes(shape);
  const std::string first = data.has_artifact()
                                ? artifacts_.get(data.artifact())
                                : spec::generate_elements(shape.dtype(), data, element_count(shape), tensor);
  if (data.has_artifact() && std::ssize(first) != bytes) {
    fail(Code::kInvalidArgument,
         "a file for {} has {} elements, and at these sizes its shape is [{}]; make the two agree", shape.name(),
         first.size() / dtype_bytes(shape.dtype()), format_extents(shape_of(shape)));
  }
  workshop_.upload(to, first.data(), first.size());
  for (int64_t done = std::ssize(first); done < bytes; done *= 2)
    workshop_.copy(to + done, to, std::min(done, bytes - done));
  WARPTUNE_CUDA(cuStreamSynchronize, workshop_.stream());
}

std::vector<void*> CustomTensors::all_at(int64_t copy) const {
  std::vector<void*> tensors(offsets_.size());
  for (int index = 0; void*& tensor : tensors) tensor = at(copy, index++);
  return tensors;
}

void CustomTensors::restore(int64_t copy) const {
  workshop_.copy(copies_.data() + copy * original_.bytes(), original_.data(), original_.bytes());
}

void CustomTensors::restore(int64_t copy, int tensor) const {
  workshop_.copy(at(copy, tensor), original_at(tensor), span_bytes(problem_.tensors(tensor)));
}

}  // namespace warptune::tuner
