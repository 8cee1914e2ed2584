#include "core/launch/placement.h"

#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <utility>

#include "core/base/fail.h"
#include "core/launch/overlap.h"
#include "core/problem/dtype.h"
#include "core/problem/problem.h"

namespace warptune::launch {
namespace {

uintptr_t address_of(const void* pointer) { return reinterpret_cast<uintptr_t>(pointer); }

bool spans_meet(uintptr_t a, uintptr_t a_bytes, uintptr_t b, uintptr_t b_bytes) {
  return a_bytes > 0 && b_bytes > 0 && a < b + b_bytes && b < a + a_bytes;
}

bool host_can_read(void* address) {
  char byte = 0;
  const iovec to{&byte, 1}, from{address, 1};
  return process_vm_readv(getpid(), &to, 1, &from, 1, 0) == 1;
}

int gpu_of_stream(CUstream stream) {
  CUcontext context = nullptr;
  CUdevice device = 0;
  WARPTUNE_CUDA(cuStreamGetCtx, stream, &context);
  WARPTUNE_CUDA(cuCtxPushCurrent, context);
  const CUresult result = WARPTUNE_DRIVER(cuCtxGetDevice)(&device);
  WARPTUNE_CUDA(cuCtxPopCurrent, &context);
  check_driver(result, "cuCtxGetDevice");
  return device;
}

}  // namespace

Placement::Placement(const v1::Launch& launch) : launch_(launch) {
  const auto& tensors = launch.tensors();
  const auto index_of = [&](const std::string& name) {
    return static_cast<int>(std::ranges::find(tensors, name, &v1::Tensor::name) - tensors.begin());
  };
  output_ = index_of(launch.output());
  if (output_ == tensors.size()) fail(Code::kInternal, "the launch has no output; look the problem up again");
  if (index_of(launch.inplace()) < tensors.size()) inplace_ = index_of(launch.inplace());

  const auto is_written = [&](int index) {
    return index == output_ || std::ranges::count(launch.outputs(), tensors[index].name()) > 0;
  };
  for (int index = 0; index < tensors.size(); ++index) {
    const v1::Tensor& tensor = tensors[index];
    spans_.push_back({static_cast<uintptr_t>(span_bytes(tensor)),
                      static_cast<uintptr_t>(tensor.offset() * dtype_bytes(tensor.dtype()))});
    for (int other = 0; other < tensors.size() && is_written(index); ++other) {
      if (other != inplace_ && (other < index || !is_written(other))) pairs_.emplace_back(index, other);
    }
  }
}

void Placement::check_tensors(std::span<void* const> tensors) const {
  for (int index = 0; index < std::ssize(tensors); ++index) check_alignment(index, address_of(tensors[index]));
  if (inplace_ >= 0 && tensors[inplace_] != tensors[output_]) {
    fail(Code::kInvalidArgument, "the problem says inplace={0}, so {0} and {1} must be one tensor", launch_.inplace(),
         launch_.output());
  }
  for (const Pair& pair : pairs_) check_apart(pair, tensors);
}

void Placement::check_alignment(int index, uintptr_t at) const {
  const Span& span = spans_[index];
  if (span.bytes == 0 || (at != 0 && at % 16 == span.misalignment)) return;
  const std::string& name = launch_.tensors(index).name();
  if (at == 0) fail(Code::kInvalidArgument, "{} is a null pointer", name);
  if (!launch_.outputs().empty())
    fail(Code::kInvalidArgument, "{} must start on 16 bytes, as it did when tuned; copy it", name);
  fail(Code::kInvalidArgument,
       "{0} starts {1} bytes past a 16-byte boundary and the problem says {2}; give that in elements as {0}.offset",
       name, at % 16, span.misalignment);
}

// Tensors with gaps may interleave, as two column slices of one matrix do.
void Placement::check_apart(const Pair& pair, std::span<void* const> tensors) const {
  const uintptr_t written_at = address_of(tensors[pair.written]), other_at = address_of(tensors[pair.other]);
  if (!spans_meet(written_at, spans_[pair.written].bytes, other_at, spans_[pair.other].bytes)) return;
  const auto distance = static_cast<int64_t>(written_at - other_at);
  if (distance != 0 && distance == pair.proven_distance) return;

  const v1::Tensor &written = launch_.tensors(pair.written), &other = launch_.tensors(pair.other);
  const Overlap overlap = distance == 0 ? Overlap::kSome : overlap_of(other, written, distance);
  if (overlap == Overlap::kUndecided) {
    fail(Code::kInvalidArgument, "{} interleaves with the output {} in a way that may overlap; use a copy",
         other.name(), written.name());
  }
  if (overlap == Overlap::kSome) {
    fail(Code::kInvalidArgument, "{} overlaps the output {}; use a copy, or {}", other.name(), written.name(),
         launch_.outputs().empty() ? "inplace= for an epilogue's tensor" : "one argument with access = \"inout\"");
  }
  pair.proven_distance = distance;
}

void Placement::check_workspace(const void* workspace, size_t bytes, std::span<void* const> tensors) const {
  if (std::cmp_less(bytes, launch_.scratch_bytes())) {
    fail(Code::kInvalidArgument, "the workspace has {} bytes and the launch needs {}; pass a larger one, or none",
         bytes, launch_.scratch_bytes());
  }
  if (address_of(workspace) % 256 != 0)
    fail(Code::kInvalidArgument, "the workspace must start on a multiple of 256 bytes");
  for (int index = 0; index < std::ssize(tensors); ++index) {
    if (spans_meet(address_of(workspace), launch_.scratch_bytes(), address_of(tensors[index]), spans_[index].bytes))
      fail(Code::kInvalidArgument, "the workspace overlaps {}; pass another, or none", launch_.tensors(index).name());
  }
}

int Placement::common_gpu(std::span<void* const> tensors, CUstream stream) const {
  int common = -1;
  for (int index = 0; index < std::ssize(tensors); ++index) {
    if (spans_[index].bytes == 0) continue;
    int ordinal = -1;
    const CUresult result = WARPTUNE_DRIVER(cuPointerGetAttribute)(&ordinal, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
                                                                   reinterpret_cast<CUdeviceptr>(tensors[index]));
    if (result == CUDA_ERROR_INVALID_VALUE) {
      // What a graph allocates for itself has an address, and no memory until the graph runs.
      if (is_capturing(stream) && !host_can_read(tensors[index])) continue;
      fail(Code::kInvalidArgument, "{} is not in a GPU's memory; copy it there", launch_.tensors(index).name());
    }
    check_driver(result, "cuPointerGetAttribute");
    if (common >= 0 && ordinal != common) {
      fail(Code::kInvalidArgument, "{} is on GPU {} and other tensors are on GPU {}; move them to one",
           launch_.tensors(index).name(), ordinal, common);
    }
    common = ordinal;
  }
  return common >= 0 ? common : gpu_of_stream(stream);
}

}  // namespace warptune::launch
