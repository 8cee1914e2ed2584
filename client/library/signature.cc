#include "client/library/signature.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <string>

#include "core/base/fail.h"
#include "core/problem/dtype.h"

namespace warptune::client {
namespace {

static_assert(static_cast<int>(DataType::kF16) == v1::DATA_TYPE_F16 &&
              static_cast<int>(DataType::kU64) == v1::DATA_TYPE_U64);

constexpr int32_t kUnfilled = -1;

std::string text_of(const Dims& dims) { return fmt::format("[{}]", fmt::join(dims, ", ")); }

std::string_view text_of(DataType type) {
  return type >= DataType::kF16 && type <= DataType::kU64 ? dtype_name(static_cast<v1::DataType>(type)) : "no type";
}

const std::string& slot_name(const Signature& signature, size_t slot) {
  const size_t tensors = signature.tensors.size();
  return slot < tensors ? signature.tensors[slot].name : signature.scalars[slot - tensors];
}

/// The position of a name among the signature's tensors, then its scalars. -1 if it has no such name.
int slot_of(const Signature& signature, std::string_view name) {
  for (size_t slot = 0; slot < signature.tensors.size() + signature.scalars.size(); ++slot) {
    if (slot_name(signature, slot) == name) return static_cast<int>(slot);
  }
  return -1;
}

std::string slot_names(const Signature& signature) {
  std::string names;
  for (size_t slot = 0; slot < signature.tensors.size() + signature.scalars.size(); ++slot) {
    names += (slot == 0 ? "" : ", ") + slot_name(signature, slot);
  }
  return names;
}

Dims row_major_strides(const Dims& shape) {
  std::array<int64_t, Dims::kMaxRank> strides{};
  int64_t stride = 1;
  for (size_t axis = shape.size(); axis-- > 0; stride *= shape[axis]) strides[axis] = stride;
  return Dims(std::span(strides.data(), shape.size()));
}

/// A stride matters only if some element is reached by it.
bool same_layout(const Signature::Parameter& wanted, const Dims& strides) {
  if (strides.size() != wanted.shape.size()) return false;
  if (std::ranges::count(wanted.shape, 0) > 0) return true;
  for (size_t axis = 0; axis < strides.size(); ++axis) {
    if (wanted.shape[axis] != 1 && strides[axis] != wanted.strides[axis]) return false;
  }
  return true;
}

/// Detects PyTorch's order of axes, which has a convolution's channels second wherever they are in memory.
bool has_last_axis_second(const Dims& given, const Dims& wanted) {
  const size_t rank = wanted.size();
  return rank >= 3 && given.size() == rank && given[0] == wanted[0] && given[1] == wanted[rank - 1] &&
         std::equal(given.begin() + 2, given.end(), wanted.begin() + 1);
}

void check_tensor(const Signature::Parameter& wanted, const Tensor& given) {
  if (given.dtype != wanted.dtype) {
    fail(Code::kInvalidArgument, "tensor {} has type {}, but this launch takes {}; look up the problem for that type",
         wanted.name, text_of(given.dtype), text_of(wanted.dtype));
  }
  if (given.shape != wanted.shape) {
    fail(Code::kInvalidArgument, "tensor {} has shape {}, but this launch takes {}; {}", wanted.name,
         text_of(given.shape), text_of(wanted.shape),
         has_last_axis_second(given.shape, wanted.shape) ? "pass a view with axis 1 last, as movedim(1, -1) gives"
                                                         : "look up the problem for that shape");
  }
  const Dims strides = given.strides.empty() ? row_major_strides(given.shape) : given.strides;
  if (!same_layout(wanted, strides)) {
    fail(Code::kInvalidArgument,
         "tensor {0} has strides {1}, but this launch takes {2}; state its layout in the problem, with {0}.strides=",
         wanted.name, text_of(strides), text_of(wanted.strides));
  }
}

void check_argument(const Signature& signature, size_t slot, const Argument& argument) {
  const Tensor* tensor = std::get_if<Tensor>(&argument.value);
  const bool wants_tensor = slot < signature.tensors.size();
  if (wants_tensor != (tensor != nullptr)) {
    fail(Code::kInvalidArgument, "{} must be {}", argument.name,
         wants_tensor ? "a tensor, not a number" : "a number, not a tensor");
  }
  if (wants_tensor) check_tensor(signature.tensors[slot], *tensor);
}

}  // namespace

Signature signature_of(const v1::Launch& launch) {
  const auto dims = [](const auto& values) { return Dims(std::span<const int64_t>(values.data(), values.size())); };
  Signature signature{
      .scalars = {launch.scalars().begin(), launch.scalars().end()},
      .output = launch.output(),
      .inplace = launch.inplace(),
  };
  for (const v1::Tensor& tensor : launch.tensors()) {
    signature.tensors.push_back({.name = tensor.name(),
                                 .dtype = static_cast<DataType>(tensor.dtype()),
                                 .shape = dims(tensor.shape()),
                                 .strides = dims(tensor.strides()),
                                 .offset = tensor.offset()});
  }
  return signature;
}

void match_arguments(const Signature& signature, std::span<const Argument> arguments, std::span<int32_t> sources) {
  std::ranges::fill(sources, kUnfilled);
  for (size_t index = 0; index < arguments.size(); ++index) {
    const std::string_view name = arguments[index].name;
    const int slot = slot_of(signature, name);
    if (slot < 0)
      fail(Code::kInvalidArgument, "unknown argument {}; this launch takes {}", name, slot_names(signature));
    if (sources[slot] != kUnfilled) fail(Code::kInvalidArgument, "argument {} is given twice", name);
    check_argument(signature, slot, arguments[index]);
    sources[slot] = static_cast<int32_t>(index);
  }
  if (const int input = slot_of(signature, signature.inplace); input >= 0) {
    const int output = slot_of(signature, signature.output);
    if (sources[output] == kUnfilled) sources[output] = sources[input];
    if (sources[input] == kUnfilled) sources[input] = sources[output];
  }
  for (size_t slot = 0; slot < sources.size(); ++slot) {
    if (sources[slot] == kUnfilled) {
      fail(Code::kInvalidArgument, "argument {} is missing; this launch takes {}", slot_name(signature, slot),
           slot_names(signature));
    }
  }
}

}  // namespace warptune::client
