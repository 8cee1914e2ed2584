// Tensor maps whose box is a rectangle of one plane's pixels, for 16-bit elements.
#pragma once

#include "kernels/ops/conv/correlation.h"

namespace warptune::kernels {

struct TileBox {
  int64_t channels, width, height;
};

bool suits_tile_map(const Images& images);

/// The map's coordinates are channel, width, height, depth and image.
v1::TensorMap tile_map_of(const Images& images, const TileBox& box, bool swizzles);

}  // namespace warptune::kernels
