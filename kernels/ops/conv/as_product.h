// The convolutions that are plain matrix products: those whose windows are single pixels, and the data gradients whose
// windows do not overlap.
#pragma once

#include "kernels/ops/contract/groups.h"
#include "kernels/ops/gemm/product_family.h"

namespace warptune::kernels {

/// Each group is a batch. If the images' pixels are not evenly spaced, as with channels first, each image is one.
std::optional<Product> conv_as_product(const v1::Problem& conv);

/// A weight gradient of single pixels whose sum runs over several modes, such as each image's plane and the images.
std::optional<ModeProduct> conv_as_contraction(const v1::Problem& conv);

extern const ProductView kConvView;

}  // namespace warptune::kernels
