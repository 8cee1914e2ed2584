#include "kernels/ops/custom/arguments.h"

#include <algorithm>
#include <cstring>
#include <map>
#include <numeric>

#include "core/base/error_context.h"
#include "core/problem/dtype.h"
#include "core/problem/layout.h"
#include "core/problem/problem.h"
#include "core/spec/elements.h"
#include "core/spec/tensors.h"

namespace warptune::kernels::custom {
namespace {

using Argument = v1::Kernel::Argument;

constexpr int64_t kMapBytes = 128, kMostArgumentBytes = 4096;

void write_value(v1::DataType type, const spec::Value& value, char* to) {
  if (!is_integer(type)) return spec::store_element(type, value.real(), to);
  const int64_t whole = value.integer();
  std::memcpy(to, &whole, dtype_bytes(type));
  if (dtype_bytes(type) < 8 && spec::load_element(type, to) != value.real())
    fail(Code::kInvalidArgument, "{} does not fit in an argument of type {}; use a wider one", whole, dtype_name(type));
}

/// The CUtensorMapDataType. It has nothing signed below 32 bits, and no 8-bit float.
uint32_t map_type_of(v1::DataType type) {
  static const std::map<v1::DataType, uint32_t> kTypes = {
      {v1::DATA_TYPE_U32, 2}, {v1::DATA_TYPE_I32, 3}, {v1::DATA_TYPE_U64, 4}, {v1::DATA_TYPE_I64, 5},
      {v1::DATA_TYPE_F16, 6}, {v1::DATA_TYPE_F32, 7}, {v1::DATA_TYPE_F64, 8}, {v1::DATA_TYPE_BF16, 9}};
  return kTypes.contains(type) ? kTypes.at(type) : dtype_bytes(type) - 1;
}

/// What a map covers. Unlike a buffer's, its elements may overlap.
v1::Tensor view_of(const Argument& argument, const v1::Tensor& tensor, const spec::Names& names) {
  const Argument::TensorMap& stated = argument.tensor_map();
  v1::Tensor view = tensor;
  if (!stated.shape().empty()) {
    if (argument.dtype() != v1::DATA_TYPE_UNSPECIFIED) view.set_dtype(argument.dtype());
    view.clear_shape();
    for (const std::string& formula : stated.shape())
      view.add_shape(count_of(formula, names, "an extent", 1, UINT32_MAX));
    view.mutable_strides()->Resize(view.shape_size(), 0);
    check_addressable(view);
    view = spec::densely(view);
  }
  if (!stated.strides().empty()) view.clear_strides();
  for (const std::string& formula : stated.strides())
    view.add_strides(count_of(formula, names, "a stride", 0, int64_t{1} << 36));
  const int rank = view.shape_size();
  if (rank < 1 || rank > 5 || stated.box_size() != rank || view.strides_size() != rank) {
    fail(Code::kInvalidArgument, "it has {} axes, {} strides and a box of {}; give each as many, from 1 to 5", rank,
         view.strides_size(), stated.box_size());
  }
  check_addressable(view);
  if (element_count(view) == 0 || argument.byte_offset() % 16 != 0 ||
      span_bytes(view) > span_bytes(tensor) - argument.byte_offset())
    fail(Code::kInvalidArgument, "it must have elements, start on 16 bytes, and lie within its tensor");
  return view;
}

/// The contiguous axis, and then the others from the last to the first.
std::vector<int> map_order_of(const v1::Tensor& view) {
  std::vector<int> order(view.shape_size());
  std::iota(order.rbegin(), order.rend(), 0);
  const auto contiguous = std::ranges::find_if(order, [&](int axis) { return view.strides(axis) == 1; });
  if (contiguous != order.end()) std::rotate(order.begin(), contiguous, contiguous + 1);
  if (view.strides(order[0]) != 1 && view.shape(order[0]) != 1)
    fail(Code::kInvalidArgument, "one axis must have a stride of 1");
  return order;
}

/// The limits are those of cuTensorMapEncodeTiled, which would not say which one is broken.
v1::TensorMap map_of(const Argument& argument, const Configuration& in) {
  if (in.device.architecture() < 90) fail(Code::kInvalidArgument, "it needs a Hopper GPU or a later one");
  const Argument::TensorMap& stated = argument.tensor_map();
  const int index = tensor_index(in.problem, stated.buffer());
  if (in.problem.tensors(index).offset() != 0) fail(Code::kInvalidArgument, "its tensor must start on 16 bytes");
  const v1::Tensor view = view_of(argument, in.problem.tensors(index), in.names);
  const int64_t element_bytes = dtype_bytes(view.dtype());
  v1::TensorMap map;
  map.mutable_base()->set_tensor(index);
  map.mutable_base()->set_byte_offset(argument.byte_offset());
  map.set_element_type(map_type_of(view.dtype()));
  for (const int axis : map_order_of(view)) {
    map.add_extents(view.shape(axis));
    map.add_box(count_of(stated.box(axis), in.names, "an extent of the box", 1, 256));
    if (map.extents_size() == 1) continue;
    const int64_t bytes = view.shape(axis) == 1 ? round_up(span_bytes(view), 16) : view.strides(axis) * element_bytes;
    if (bytes % 16 != 0) fail(Code::kInvalidArgument, "a stride has {} bytes, and must have a multiple of 16", bytes);
    map.add_byte_strides(bytes);
  }
  const auto one_of = [&](const std::string& formula, std::string_view what, int64_t least) {
    const int64_t bytes = count_of(formula, in.names, what, 0, 4 * least);
    if (bytes % least != 0 || bytes == 3 * least)
      fail(Code::kInvalidArgument, "{} is {}, and must be 0, {}, {} or {}", what, bytes, least, 2 * least, 4 * least);
    return static_cast<uint32_t>(bytes);
  };
  map.set_swizzle_bytes(one_of(stated.swizzle_bytes(), "the swizzle", 32));
  map.set_l2_promotion_bytes(one_of(stated.l2_promotion_bytes(), "the promotion", 64));
  map.set_fills_nan(stated.fills_nan());
  if (const int64_t row = map.box(0) * element_bytes;
      row % 16 != 0 || (map.swizzle_bytes() > 0 && row > map.swizzle_bytes()))
    fail(Code::kInvalidArgument,
         "a row of the box has {} bytes, and must have a multiple of 16 and no more than a swizzle", row);
  return map;
}

class BlockWriter {
 public:
  BlockWriter(const Configuration& configuration, v1::KernelStep& step, Plan& plan)
      : in_(configuration), step_(step), plan_(plan) {}

  /// Returns where it starts.
  uint32_t add(const Argument& argument) {
    const int64_t alignment = alignment_of(argument);
    const uint32_t offset = grow(0, alignment);
    if (argument.has_structure()) {
      for (const Argument& field : argument.structure().fields()) add(field);
      grow(0, alignment);
      return offset;
    }
    grow(argument.has_tensor_map() ? kMapBytes : alignment, 1);
    if (argument.has_value()) {
      write_value(type_of(argument), spec::HostFormula(argument.value())(in_.names),
                  &(*step_.mutable_arguments())[offset]);
    } else {
      v1::Patch& patch = *step_.add_patches() = patch_of(argument);
      patch.set_offset(offset);
    }
    return offset;
  }

 private:
  /// Returns the size that it had once it was aligned.
  uint32_t grow(int64_t bytes, int64_t alignment) {
    const int64_t start = round_up(std::ssize(step_.arguments()), alignment);
    if (start + bytes > kMostArgumentBytes)
      fail(Code::kInvalidArgument, "the arguments have more than {} bytes; pass some in a tensor", kMostArgumentBytes);
    step_.mutable_arguments()->resize(start + bytes);
    return static_cast<uint32_t>(start);
  }

  [[nodiscard]] v1::DataType type_of(const Argument& argument) const {
    return argument.typed_by().empty() ? argument.dtype() : spec::type_named_by(argument.typed_by(), in_.names);
  }

  /// With a reference problem, a scalar is named as a buffer is.
  [[nodiscard]] std::optional<uint32_t> scalar_of(const Argument& argument) const {
    const auto& scalars = in_.problem.scalars();
    const auto found = std::ranges::find(scalars, argument.has_buffer() ? argument.buffer() : argument.scalar());
    return found == scalars.end() ? std::nullopt : std::optional<uint32_t>(found - scalars.begin());
  }

  [[nodiscard]] int64_t alignment_of(const Argument& argument) const {
    // cuda.h aligns a CUtensorMap to 64 bytes in CUDA 12, and to 128 from 13 on.
    if (argument.has_tensor_map())
      return jit::compiler_version(in_.toolchain).find(" 12.") != std::string::npos ? 64 : 128;
    if (!argument.has_structure())
      return argument.has_value() || scalar_of(argument) ? dtype_bytes(type_of(argument)) : 8;
    int64_t widest = 1;
    for (const Argument& field : argument.structure().fields()) widest = std::max(widest, alignment_of(field));
    return widest;
  }

  v1::Patch patch_of(const Argument& argument) {
    v1::Patch patch;
    if (argument.has_tensor_map()) {
      *patch.mutable_tensor_map() =
          with_context("the map of " + argument.tensor_map().buffer(), [&] { return map_of(argument, in_); });
    } else if (argument.has_scratch()) {
      *patch.mutable_address() =
          reserve_scratch(plan_, count_of(argument.scratch(), in_.names, "the scratch", 0, in_.device.memory_bytes()));
    } else if (const std::optional<uint32_t> scalar = scalar_of(argument)) {
      patch.set_scalar(*scalar);
      patch.set_scalar_type(argument.dtype());
    } else {
      patch.mutable_address()->set_tensor(
          tensor_index(in_.problem, argument.has_buffer() ? argument.buffer() : argument.scalar()));
      patch.mutable_address()->set_byte_offset(argument.byte_offset());
    }
    return patch;
  }

  const Configuration& in_;
  v1::KernelStep& step_;
  Plan& plan_;
};

}  // namespace

int64_t count_of(const std::string& formula, const spec::Names& names, std::string_view what, int64_t least,
                 int64_t most) {
  const int64_t count = formula.empty() ? least : spec::HostFormula(formula).integer(names);
  if (count < least || count > most)
    fail(Code::kInvalidArgument, "{} is {}, and must be from {} to {}", what, count, least, most);
  return count;
}

void write_arguments(const Configuration& configuration, const v1::Kernel::Call& call, v1::KernelStep& step,
                     Plan& plan) {
  BlockWriter writer(configuration, step, plan);
  for (const Argument& argument : call.arguments()) {
    const uint32_t offset = writer.add(argument);
    step.add_parameter_offsets(offset);
    step.add_parameter_bytes(step.arguments().size() - offset);
  }
}

}  // namespace warptune::kernels::custom
