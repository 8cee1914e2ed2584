#include "tuner/check/custom_case.h"

#include <fmt/core.h>

#include "core/problem/problem.h"
#include "core/spec/definition.h"
#include "core/spec/tensors.h"

namespace warptune::tuner {
namespace {

/// Unlike an input's margins, so that a copy that runs past both ends shows.
constexpr unsigned char kOutputMargin = 0xA5;

bool is_compared(const v1::Kernel::Buffer& buffer) { return spec::is_output(buffer) && !buffer.is_unchecked(); }

}  // namespace

int64_t CustomCase::bytes_for(const v1::Problem& problem) {
  int64_t bytes = CustomTensors::bytes_for(problem);
  for (int index = 0; index < problem.tensors_size(); ++index) {
    if (is_compared(problem.custom().definition().buffers(index))) bytes += ExpectedOutput::bytes_for(problem, index);
    if (!spec::is_dense(problem.tensors(index))) bytes += 2 * span_bytes(problem.tensors(index));
  }
  return bytes;
}

CustomCase::CustomCase(GpuContext& gpu, const v1::Problem& problem, const jit::Artifacts& artifacts,
                       const CustomCase* alike)
    : gpu_(gpu), problem_(problem), artifacts_(artifacts) {
  for (int index = 0; index < problem.tensors_size(); ++index) {
    const std::span<char> region = original_.region(index);
    gpu.set_bytes(region.data(), spec::is_output(buffer(index)) ? kOutputMargin : CustomTensors::kPoison,
                  std::ssize(region));
    if (spec::starts_with_data(buffer(index))) {
      load_data(gpu, problem.tensors(index), buffer(index).data(), index, artifacts, original_.at(index));
    } else {
      set_elements(gpu, problem.tensors(index), original_.at(index), CustomTensors::kPoison);
    }
  }
  add_expected_outputs(Strictness::kEveryElement, alike);
}

CustomCase::CustomCase(const CustomCase& usual, const v1::Problem& problem, const Reseed& reseed)
    : gpu_(usual.gpu_), problem_(problem), artifacts_(usual.artifacts_) {
  usual.restore(original_);
  for (int index = 0; index < problem_.tensors_size(); ++index) {
    if (is_random(buffer(index))) regenerate_data(gpu_, problem_, index, reseed, original_.at(index));
    if (can_halve(problem_, index)) halve_data(gpu_, problem_.tensors(index), original_.at(index));
  }
  if (reseed.scale_log2 == 0) {
    add_expected_outputs(Strictness::kEveryElement, &usual);
  } else {
    add_expected_outputs(Strictness::kGrossErrors);
  }
}

// A lone sum may come close to zero on any draw, and is then no measure of its terms. So `alike`, a case with data of
// the same kind, lends its tolerances.
void CustomCase::add_expected_outputs(Strictness strictness, const CustomCase* alike) {
  for (int index = 0; index < problem_.tensors_size(); ++index) {
    if (!is_compared(buffer(index))) continue;
    const double least_atol = alike == nullptr ? 0 : alike->expected_[expected_.size()].atol();
    expected_.emplace_back(gpu_, problem_, index, original_, artifacts_, strictness, least_atol);
  }
  own_checksum_ = checksum();
}

void CustomCase::launch(const Runnable& candidate, const CustomTensors& copy, CUstream stream) const {
  std::vector<double> scalars;
  for (const v1::Kernel::Scalar& scalar : problem_.custom().definition().scalars()) scalars.push_back(scalar.value());
  candidate.launch(copy.all(), scalars, stream);
}

void CustomCase::restore(const CustomTensors& copy) const {
  gpu_.copy(copy.memory().data(), memory_.data(), memory_.bytes());
  for (int index = 0; index < problem_.tensors_size(); ++index) write_pointers(copy, index);
}

void CustomCase::write_pointers(const CustomTensors& copy, int index) const {
  for (const auto& [offset, target] : buffer(index).pointers()) {
    const char* address = copy.at(tensor_index(problem_, target.buffer())) + target.byte_offset();
    gpu_.upload(copy.at(index) + offset, static_cast<const void*>(&address), sizeof address);
  }
}

void CustomCase::restore_tensor(const CustomTensors& copy, int index) const {
  gpu_.copy(copy.at(index), original_.at(index), span_bytes(problem_.tensors(index)));
  write_pointers(copy, index);
}

void CustomCase::restore_but_outputs(const CustomTensors& copy) const {
  for (int index = 0; index < problem_.tensors_size(); ++index) {
    if (buffer(index).access() != Buffer::ACCESS_OUT) restore_tensor(copy, index);
  }
}

void CustomCase::restore_outputs(const CustomTensors& copy, unsigned char byte) const {
  for (int index = 0; index < problem_.tensors_size(); ++index) {
    if (spec::starts_with_data(buffer(index))) continue;
    set_elements(gpu_, problem_.tensors(index), copy.at(index),
                 buffer(index).access() == Buffer::ACCESS_OUT ? byte : CustomTensors::kPoison);
  }
  restore_updated(copy);
}

void CustomCase::restore_updated(const CustomTensors& copy) const {
  for (int index = 0; index < problem_.tensors_size(); ++index) {
    if (buffer(index).access() == Buffer::ACCESS_INOUT) restore_tensor(copy, index);
  }
}

void CustomCase::adopt(const CustomTensors& copy) {
  for (ExpectedOutput& each : expected_) {
    if (each.is_adopted()) each.adopt(copy.at(each.tensor()));
  }
  own_checksum_ = checksum();
}

reference::Word CustomCase::checksum() const {
  std::vector<std::span<const char>> regions = {memory_.span()};
  for (const ExpectedOutput& each : expected_) regions.emplace_back(each.values().span());
  return gpu_.checksum_of(regions);
}

void CustomCase::count_changes(const char* now, const char* before, int64_t bytes, int tensor) const {
  gpu_.run("count_changes", gpu_.blocks_for(bytes / 8),
           reference::ChangesArguments{now, before, bytes, &report_.data<reference::Mismatch>()[tensor].changed_bytes});
}

void CustomCase::count_changes_in_gaps(const char* now, int index) const {
  const v1::Tensor& tensor = problem_.tensors(index);
  const int64_t bytes = span_bytes(tensor);
  const DeviceBuffer gaps(bytes), untouched(bytes);
  gpu_.copy(gaps.data(), now, bytes);
  set_elements(gpu_, tensor, gaps.data(), kOutputMargin);
  gpu_.set_bytes(untouched.data(), kOutputMargin, bytes);
  count_changes(gaps.data(), untouched.data(), bytes, index);
  WARPTUNE_CUDA(cuStreamSynchronize, gpu_.stream());
}

std::vector<reference::Mismatch> CustomCase::fetch_report() const {
  std::vector<reference::Mismatch> mismatches(problem_.tensors_size());
  gpu_.download(mismatches.data(), report_.data(), report_.bytes());
  return mismatches;
}

CustomCase::Outputs CustomCase::inspect_outputs(const CustomTensors& copy) const {
  gpu_.set_bytes(report_.data(), 0, report_.bytes());
  for (const ExpectedOutput& each : expected_)
    each.compare(copy.at(each.tensor()), report_.data<reference::Mismatch>() + each.tensor());
  const std::vector<reference::Mismatch> mismatches = fetch_report();

  Outputs outputs;
  int64_t adopted_elements = 0;
  for (const ExpectedOutput& each : expected_) {
    const reference::Mismatch& mismatch = mismatches[each.tensor()];
    std::string& words = each.is_adopted() && !each.is_left_unwritten(mismatch) ? outputs.dissent : outputs.fault;
    if (words.empty()) words = each.fault_in(copy.at(each.tensor()), mismatch);
    if (!each.is_adopted()) continue;
    outputs.nans += static_cast<int64_t>(mismatch.nans);
    adopted_elements += element_count(problem_.tensors(each.tensor()));
  }
  outputs.is_all_nan = outputs.nans > 0 && outputs.nans == adopted_elements;
  return outputs;
}

std::string CustomCase::fault_beside_outputs(const CustomTensors& copy) const {
  constexpr int64_t kMargin = CustomTensors::kMarginBytes;
  gpu_.set_bytes(report_.data(), 0, report_.bytes());
  for (int index = 0; index < problem_.tensors_size(); ++index) {
    const char *now = copy.at(index), *before = original_.at(index);
    const int64_t bytes = span_bytes(problem_.tensors(index));
    const int64_t rest = spec::is_output(buffer(index)) ? bytes : bytes / 8 * 8;
    // Each copy has pointers of its own.
    for (const auto& entry : buffer(index).pointers())
      gpu_.copy(copy.at(index) + entry.first, before + entry.first, sizeof(void*));
    count_changes(now - kMargin, before - kMargin, kMargin + (spec::is_output(buffer(index)) ? 0 : rest), index);
    count_changes(now + rest, before + rest, kMargin, index);
    write_pointers(copy, index);
    if (spec::is_output(buffer(index)) && !spec::is_dense(problem_.tensors(index))) count_changes_in_gaps(now, index);
  }
  const std::vector<reference::Mismatch> mismatches = fetch_report();
  for (int index = 0; index < problem_.tensors_size(); ++index) {
    if (mismatches[index].changed_bytes == 0) continue;
    return spec::is_output(buffer(index)) ? fmt::format("it wrote outside the elements of {}", buffer(index).name())
                                          : fmt::format("it wrote to or beside its input {}", buffer(index).name());
  }
  return "";
}

std::string CustomCase::fault_in_launch(const Runnable& candidate, const CustomTensors& copy) const {
  // The scratch's guard starts as a copy of the first tensor's margin.
  char* const scratch_end = candidate.scratch.data() + candidate.scratch_bytes();
  gpu_.set_bytes(candidate.scratch.data(), CustomTensors::kPoison, candidate.scratch_bytes());
  gpu_.copy(scratch_end, memory_.data(), kGuardBytes);

  launch(candidate, copy, gpu_.stream());

  // Reporting a crash ends this process, whose data cannot be trusted after such a write.
  if (checksum() != own_checksum_) throw CandidateFailure(v1::Failure::KIND_CRASH, "it wrote far outside its tensors");
  if (std::string fault = fault_beside_outputs(copy); !fault.empty()) return fault;
  count_changes(scratch_end, memory_.data(), kGuardBytes, 0);
  return fetch_report().front().changed_bytes == 0 ? "" : "it wrote past its scratch";
}

}  // namespace warptune::tuner
