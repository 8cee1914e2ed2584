#include "tuner/bench/tensor_set.h"

#include <algorithm>
#include <random>

#include "core/problem/dtype.h"
#include "core/problem/gemm/packing.h"
#include "core/problem/problem.h"
#include "tuner/bench/expert_data.h"
#include "tuner/check/matrix_views.h"
#include "tuner/check/unpacking.h"

namespace warptune::tuner {
namespace {

using reference::Pattern;

int64_t region_bytes(const v1::Problem& problem, const v1::Tensor& tensor) {
  if (!problem.inplace().empty() && tensor.name() == output_of(problem).name()) return 0;
  return (span_bytes(tensor) / kGuardBytes + 3) * kGuardBytes;
}

bool names_experts(const v1::Problem& problem, int index) {
  return role_of(problem, index) == OperandRole::kGroupEnds || role_of(problem, index) == OperandRole::kRoutes;
}

/// Describes the tensor's distinct elements by as few axes as possible.
void describe_axes(const v1::Tensor& tensor, reference::FillArguments& arguments) {
  std::vector<std::pair<int64_t, int64_t>> axes;
  for (int axis = 0; axis < tensor.shape_size(); ++axis) {
    if (tensor.strides(axis) != 0) axes.emplace_back(tensor.strides(axis), tensor.shape(axis));
  }
  if (axes.empty()) axes.emplace_back(1, 1);
  std::ranges::sort(axes);
  arguments.count = element_count(tensor) == 0 ? 0 : 1;
  for (const auto& [stride, extent] : axes) {
    const int last = arguments.axes - 1;
    arguments.count *= extent;
    if (last >= 0 && stride == arguments.strides[last] * arguments.extents[last]) {
      arguments.extents[last] *= extent;
    } else {
      arguments.strides[arguments.axes] = stride;
      arguments.extents[arguments.axes++] = extent;
    }
  }
}

}  // namespace

std::vector<double> scalars_for(const v1::Problem& problem) {
  std::vector<double> scalars(problem.scalars_size());
  for (double next = 0.375; double& scalar : scalars) scalar = std::exchange(next, next + 0.375);
  return scalars;
}

void ask_for_fitting_values(const v1::Problem& problem, int index, reference::FillArguments& arguments) {
  if (is_packed(problem) && is_right(role_of(problem, index)))
    arguments.packing = reference_packing_of(packing_of(problem));
  for (const v1::Tensor& table : problem.tensors()) {
    if (index_of_table(problem, table.name()) != index) continue;
    arguments.pattern = table.name() == output_of(problem).name() ? Pattern::kDistinctRows : Pattern::kRows;
    arguments.table_rows = table.shape(0);
  }
}

void fill_tensor(GpuContext& gpu, const v1::Tensor& tensor, reference::FillArguments arguments) {
  arguments.type = static_cast<reference::Type>(tensor.dtype());
  describe_axes(tensor, arguments);
  if (arguments.pattern == Pattern::kPoison && arguments.axes == 1 && arguments.strides[0] == 1) {
    gpu.set_bytes(arguments.data, reference::poison_byte(arguments.type), span_bytes(tensor));
  } else {
    gpu.run("fill", gpu.blocks_for(arguments.count), arguments);
  }
}

std::vector<int64_t> few_places_in(const v1::Tensor& tensor, uint64_t seed) {
  constexpr int64_t kPlaces = 8;
  std::mt19937_64 random(seed);
  std::vector<int64_t> places(std::min(kPlaces, element_count(tensor)));
  for (int64_t& place : places) {
    for (int axis = 0; axis < tensor.shape_size(); ++axis)
      place += std::uniform_int_distribution<int64_t>(0, tensor.shape(axis) - 1)(random) * tensor.strides(axis);
    place *= dtype_bytes(tensor.dtype());
  }
  return places;
}

int scale_within(v1::DataType type, int scale_log2) {
  const int widest = dtype_bytes(type) == 1 ? 4 : type == v1::DATA_TYPE_F16 ? 8 : 32;
  return std::clamp(scale_log2, -widest, widest);
}

int64_t TensorSet::bytes_for(const v1::Problem& problem) {
  int64_t bytes = 0;
  for (const v1::Tensor& tensor : problem.tensors()) bytes += region_bytes(problem, tensor);
  return bytes;
}

TensorSet::TensorSet(const v1::Problem& problem, char* memory)
    : problem_(problem),
      factor_count_(MatrixViews(problem).factor_count()),
      output_(tensor_index(problem, output_of(problem).name())),
      output_owner_(problem.inplace().empty() ? output_ : tensor_index(problem, problem.inplace())) {
  for (const v1::Tensor& tensor : problem.tensors()) {
    regions_.emplace_back(memory, region_bytes(problem, tensor));
    tensors_.push_back(memory + kGuardBytes + tensor.offset() * dtype_bytes(tensor.dtype()));
    memory += regions_.back().size();
  }
  tensors_[output_] = tensors_[output_owner_];
}

void TensorSet::fill(GpuContext& gpu, InputData data) {
  data_ = data;
  for (int index = 0; index < problem_.tensors_size(); ++index) {
    const auto type = static_cast<reference::Type>(problem_.tensors(index).dtype());
    gpu.set_bytes(regions_[index].data(), reference::poison_byte(type), std::ssize(regions_[index]));
  }
  fill_inputs(gpu);
}

void TensorSet::replace_inputs(GpuContext& gpu, InputData data) {
  if (index_of_table(problem_, output_of(problem_).name())) return fill(gpu, data);
  data_ = data;
  fill_inputs(gpu);
}

void TensorSet::fill_inputs(GpuContext& gpu) const {
  // Through a mixture's activation no sum is exact, and small integers would only overflow f16.
  const Pattern pattern = problem_.has_moe() && data_.pattern == Pattern::kIntegers ? Pattern::kNormal : data_.pattern;
  for (int index = 0; index < problem_.tensors_size(); ++index) {
    if (index != output_ && !names_experts(problem_, index)) fill_elements(gpu, index, pattern);
  }
  if (problem_.has_moe() || problem_.has_grouped()) fill_experts(gpu, problem_, tensors_, data_.seed);
}

void TensorSet::change_few_inputs(GpuContext& gpu, uint64_t seed) const {
  for (int index = 0; index < problem_.tensors_size(); ++index) {
    reference::FillArguments arguments{.pattern = data_.pattern, .scale_log2 = scale_of(index)};
    ask_for_fitting_values(problem_, index, arguments);
    if (index == output_ || arguments.pattern != data_.pattern || names_experts(problem_, index)) continue;
    v1::Tensor element;
    element.set_dtype(problem_.tensors(index).dtype());
    for (const int64_t place : few_places_in(problem_.tensors(index), seed)) {
      arguments.data = static_cast<char*>(tensors_[index]) + place;
      arguments.seed = ++seed;
      arguments.first_word = place / 4;
      fill_tensor(gpu, element, arguments);
    }
  }
}

void TensorSet::restore_output(GpuContext& gpu) const {
  const v1::Tensor& output = output_of(problem_);
  if (!index_of_table(problem_, output.name()))
    return fill_elements(gpu, output_owner_, output_owner_ == output_ ? Pattern::kPoison : data_.pattern);
  const MatrixViews views(problem_);
  const reference::MatrixIndex extents = views.extents();
  gpu.run("poison", gpu.blocks_for(extents.batch * extents.row * extents.column),
          reference::PoisonArguments{views.output(tensors_), extents, dtype_bytes(output.dtype())});
}

int TensorSet::scale_of(int index) const {
  const v1::DataType type = problem_.tensors(index).dtype();
  const OperandRole role = role_of(problem_, index);
  // Scales of e4m3 have too narrow a range for weights of any size but 1.
  const bool has_narrow_scales = packing_of(problem_).scales() == v1::DATA_TYPE_E4M3;
  if (problem_.has_moe()) {  // Its products have been checked at other scales on their own.
    const int64_t inputs = role == OperandRole::kThirdRight ? problem_.moe().inner() : problem_.moe().hidden();
    return (has_narrow_scales ? role == OperandRole::kLeft : is_right(role)) ? terms_log2(inputs) : 0;
  }
  if (factor_count_ == 0) return scale_within(type, data_.scale_log2);
  if (role == OperandRole::kScale || role == OperandRole::kSecondScale) return 0;
  const int wanted = has_narrow_scales ? 0 : data_.scale_log2;
  const int of_first = factor_count_ == 1 ? 0 : scale_within(operand_of(problem_, OperandRole::kLeft).dtype(), wanted);
  if (index < factor_count_) return index == 0 ? of_first : -of_first;
  if (!is_right(role)) return scale_within(type, data_.scale_log2 / 2);
  return is_chain(form_of(problem_)) ? 0 : -of_first;
}

void TensorSet::fill_elements(GpuContext& gpu, int index, Pattern pattern) const {
  reference::FillArguments arguments{.data = tensors_[index],
                                     .pattern = pattern,
                                     .seed = data_.seed << 8 | static_cast<uint64_t>(index),
                                     .scale_log2 = scale_of(index)};
  ask_for_fitting_values(problem_, index, arguments);
  fill_tensor(gpu, problem_.tensors(index), arguments);
}

void TensorSet::add_checksums(GpuContext& gpu, reference::Word* checksums) const {
  for (const std::span<char> region : regions_) gpu.add_checksum(region, checksums++);
}

}  // namespace warptune::tuner
