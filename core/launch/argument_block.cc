#include "core/launch/argument_block.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <utility>

#include "core/problem/dtype.h"

namespace warptune::launch {
namespace {

v1::DataType type_of_scalar(const v1::Patch& patch) {
  return patch.scalar_type() == v1::DATA_TYPE_UNSPECIFIED ? v1::DATA_TYPE_F64 : patch.scalar_type();
}

void encode(const v1::TensorMap& map, const Bindings& bindings, void* to) {
  // Both enumerations count 0 for none, then the powers of two from their smallest size.
  const auto code = [](uint32_t bytes, int smallest) {
    return bytes == 0 ? 0 : std::countr_zero(bytes / smallest) + 1;
  };
  const auto type = static_cast<CUtensorMapDataType>(map.element_type());
  const auto swizzle = static_cast<CUtensorMapSwizzle>(code(map.swizzle_bytes(), 32));
  const auto promotion = static_cast<CUtensorMapL2promotion>(code(map.l2_promotion_bytes(), 64));
  std::array<cuuint32_t, 5> steps = {1, 1, 1, 1, 1};
  std::array<cuuint64_t, 4> strides{};  // A map of one axis has none, but the driver refuses a null pointer.
  std::ranges::copy(map.byte_strides(), strides.begin());
  CUtensorMap encoded;
  if (map.has_im2col()) {
    const v1::TensorMap::Im2col& window = map.im2col();
    std::ranges::copy(window.pixel_steps(), steps.begin() + 1);
    WARPTUNE_CUDA(cuTensorMapEncodeIm2col, &encoded, type, map.extents_size(), resolve(map.base(), bindings),
                  map.extents().data(), strides.data(), window.lower_corner().data(), window.upper_corner().data(),
                  map.box(0), map.box(1), steps.data(), CU_TENSOR_MAP_INTERLEAVE_NONE, swizzle, promotion,
                  CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  } else {
    WARPTUNE_CUDA(
        cuTensorMapEncodeTiled, &encoded, type, map.extents_size(), resolve(map.base(), bindings), map.extents().data(),
        strides.data(), map.box().data(), steps.data(), CU_TENSOR_MAP_INTERLEAVE_NONE, swizzle, promotion,
        map.fills_nan() ? CU_TENSOR_MAP_FLOAT_OOB_FILL_NAN_REQUEST_ZERO_FMA : CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  }
  std::memcpy(to, &encoded, sizeof encoded);
}

bool is_well_formed(const v1::Launch& launch, size_t block_bytes, const v1::Patch& patch) {
  const auto fits = [&](size_t bytes) { return patch.offset() + bytes <= block_bytes; };
  if (patch.has_address()) return fits(8) && is_within(launch, patch.address());
  if (patch.has_scalar()) {
    const v1::DataType type = type_of_scalar(patch);
    const bool is_known =
        type == v1::DATA_TYPE_F32 || type == v1::DATA_TYPE_F64 ||
        (is_integer(type) && std::ranges::count(launch.integers(), patch.scalar(), &v1::Launch::Integer::scalar) > 0);
    return is_known && fits(dtype_bytes(type)) && std::cmp_less(patch.scalar(), launch.scalars_size());
  }
  const v1::TensorMap& map = patch.tensor_map();
  const int rank = map.extents_size();
  const v1::TensorMap::Im2col& window = map.im2col();
  const bool has_window = map.box_size() == 2 && window.lower_corner_size() == rank - 2 &&
                          window.upper_corner_size() == rank - 2 && window.pixel_steps_size() == rank - 2;
  return fits(sizeof(CUtensorMap)) && is_within(launch, map.base()) && rank <= 5 &&
         map.byte_strides_size() == rank - 1 && (map.has_im2col() ? has_window : map.box_size() == rank);
}

}  // namespace

ArgumentBlock::ArgumentBlock(const std::string& bytes, const ParameterOffsets& offsets, const Patches& patches,
                             const Bindings& bindings) {
  std::ranges::copy(bytes, bytes_.begin());
  for (const v1::Patch& patch : patches) {
    char* to = bytes_.data() + patch.offset();
    const auto write = [to](auto value) { std::memcpy(to, &value, sizeof value); };
    if (patch.has_tensor_map()) {
      encode(patch.tensor_map(), bindings, to);
    } else if (patch.has_address()) {
      write(reinterpret_cast<CUdeviceptr>(resolve(patch.address(), bindings)));
    } else if (const double value = bindings.scalars[patch.scalar()]; patch.scalar_type() == v1::DATA_TYPE_F32) {
      write(static_cast<float>(value));
    } else if (type_of_scalar(patch) == v1::DATA_TYPE_F64) {
      write(value);
    } else {
      const auto whole = static_cast<int64_t>(value);
      std::memcpy(to, &whole, dtype_bytes(patch.scalar_type()));
    }
  }
  std::ranges::transform(offsets, parameters_.begin(), [&](uint32_t at) { return bytes_.data() + at; });
}

bool are_well_formed(const v1::Launch& launch, const std::string& bytes, const ParameterOffsets& offsets,
                     const Patches& patches) {
  return bytes.size() <= ArgumentBlock::kMaxBytes && offsets.size() <= ArgumentBlock::kMaxParameters &&
         std::ranges::all_of(offsets, [&](uint32_t offset) { return offset < bytes.size(); }) &&
         std::ranges::all_of(patches,
                             [&](const v1::Patch& patch) { return is_well_formed(launch, bytes.size(), patch); });
}

bool is_within(const v1::Launch& launch, const v1::Address& address) {
  return std::cmp_less(address.tensor(), launch.tensors_size());
}

char* resolve(const v1::Address& address, const Bindings& bindings) {
  void* workspace = address.workspace() == v1::Address::WORKSPACE_COUNTERS ? bindings.counters : bindings.scratch;
  return static_cast<char*>(address.has_tensor() ? bindings.tensors[address.tensor()] : workspace) +
         address.byte_offset();
}

}  // namespace warptune::launch
