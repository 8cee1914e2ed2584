#include "kernels/ops/conv/tile_map.h"

#include "kernels/mainloop/sm90/tensor_maps.h"
#include "kernels/ops/conv/window.h"

namespace warptune::kernels {

bool suits_tile_map(const Images& images) {
  bool suits = !images.table && plain_window(images, images.channels).runs().has_rows_aligned_to(16);
  for (size_t digit = 0; digit < images.extents.size(); ++digit) {
    const int64_t extent = images.extents.at(digit), stride = images.strides.at(digit);
    suits &= extent == 1 || (extent > 0 && stride > 0 && stride < kLongestTmaStride / 2);
  }
  return suits;
}

v1::TensorMap tile_map_of(const Images& images, const TileBox& box, bool swizzles) {
  v1::TensorMap map;
  *map.mutable_base() = images.first.base;
  map.set_element_type(1);  // 16 bits.
  map.add_extents(images.channels);
  for (size_t digit = 0; digit < images.extents.size(); ++digit) {
    const int64_t extent = images.extents.at(digit);
    map.add_extents(extent);
    // Even an axis of extent 1 needs a legal stride.
    map.add_byte_strides(extent > 1 ? 2 * images.strides.at(digit) : round_up(2 * images.channels, 16));
  }
  for (const int64_t extent : {box.channels, box.width, box.height, int64_t{1}, int64_t{1}})
    map.add_box(static_cast<uint32_t>(extent));
  map.set_swizzle_bytes(swizzles ? 128 : 0);
  return map;
}

}  // namespace warptune::kernels
