#include "kernels/mainloop/sm90/tensor_maps.h"

#include <bit>

namespace warptune::kernels {
namespace {

// Values of CUtensorMapDataType. Moving needs only the size: 1, 2, 4 and 8 bytes.
constexpr std::array<uint32_t, 4> kUnsignedMapTypes = {0, 1, 2, 4};
constexpr uint32_t kTf32MapType = 11;
/// A warp that writes columns this far apart still shares sectors among its lanes.
constexpr int64_t kLongestNearStep = 4;

bool suits_tma(const Matrix& matrix) {
  return matrix.has_rows_aligned_to(16) && !matrix.row_steps &&
         (matrix.rows == 1 || matrix.row_stride >= matrix.columns) &&
         std::max(matrix.row_stride, matrix.batch_stride) < kLongestTmaStride / matrix.element_bytes();
}

}  // namespace

TmaAccess::TmaAccess(const Matrix& operand) : matrix(operand) {
  if (suits_tma(operand)) return;
  const Matrix transposed = operand.transposed();
  const bool may_transpose = operand.element_bytes() == 2;
  needs_repack = !may_transpose || !suits_tma(transposed);
  // A copy along its contiguous axis is the quicker one, but K-major tiles come in more widths.
  if (!needs_repack || (may_transpose && operand.row_stride == 1 && operand.rows > 256)) {
    k_major = false;
    matrix = transposed;
  }
}

gpu::StorePath store_path_of(const Matrix& output) {
  const auto by_tma = [](const Matrix& matrix) {
    return suits_tma(matrix) && matrix.columns * matrix.element_bytes() % 16 == 0;
  };
  // Staging pays only for patches that are full of long rows.
  if (output.rows <= 16 || output.columns < 16) return gpu::StorePath::kDirect;
  if (output.row_steps || output.column_steps || output.batch_steps) {
    if (output.element_bytes() > 1 && output.has_pieces_of(16)) return gpu::StorePath::kPieces;
    const int64_t column_step = output.column_steps ? (*output.column_steps)[0] : output.column_stride;
    const bool has_near_columns = column_step > 0 && column_step <= kLongestNearStep;
    return has_near_columns && !output.row_steps ? gpu::StorePath::kRows : gpu::StorePath::kDirect;
  }
  if (output.has_contiguous_rows()) return by_tma(output) ? gpu::StorePath::kTma : gpu::StorePath::kRows;
  const bool by_columns = output.element_bytes() == 2 && output.columns >= 32 && by_tma(output.transposed());
  return by_columns ? gpu::StorePath::kTmaColumns : gpu::StorePath::kDirect;
}

v1::TensorMap tensor_map_of(const Matrix& matrix, int64_t rows, int64_t columns) {
  const int64_t bytes = matrix.element_bytes();
  // An axis of extent 1 needs a legal stride all the same.
  const int64_t unused_stride = round_up(matrix.columns * bytes, 16);
  v1::TensorMap map;
  *map.mutable_base() = matrix.base;
  map.set_element_type(kUnsignedMapTypes.at(std::countr_zero(static_cast<uint64_t>(bytes))));
  for (const int64_t extent : {matrix.columns, matrix.rows, matrix.batch_stride == 0 ? 1 : matrix.batch}) {
    map.add_extents(extent);
  }
  for (const int64_t stride : {matrix.row_stride, matrix.batch_stride}) {
    map.add_byte_strides(stride == 0 ? unused_stride : stride * bytes);
  }
  for (const int64_t extent : {columns, rows, int64_t{1}}) map.add_box(static_cast<uint32_t>(extent));
  map.set_swizzle_bytes(columns * bytes == gpu::kSlabRowBytes ? gpu::kSlabRowBytes : 0);
  return map;
}

v1::TensorMap operand_map_of(const Matrix& matrix, int64_t rows) {
  v1::TensorMap map = tensor_map_of(matrix, rows, gpu::kSlabRowBytes / matrix.element_bytes());
  if (matrix.dtype == v1::DATA_TYPE_F32) map.set_element_type(kTf32MapType);
  map.set_l2_promotion_bytes(128);
  return map;
}

}  // namespace warptune::kernels
