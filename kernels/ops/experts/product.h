// A `grouped` problem as its kernels see it.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "kernels/mainloop/repack/repack.h"
#include "kernels/ops/experts/arguments.h"
#include "kernels/ops/families.h"
#include "kernels/ops/packed/strips.h"

namespace warptune::kernels {

/// The product a times b, before any swap. Its sums have `depth` terms.
Product product_of_groups(const v1::Problem& problem, int64_t depth);

/// A tensor of one, two or three axes, which are its last of batch, rows and columns.
Matrix matrix_of_tensor(const v1::Problem& problem, int index);

void bind_groups(KernelStepBase& step, gpu::Groups& groups, const v1::Problem& problem);

struct GroupedProduct {
  /// Adds the steps that round the activations or unpack transposed weights, unless `scratch` only counts.
  GroupedProduct(const v1::Problem& problem, int architecture, Scratch& scratch);

  [[nodiscard]] int64_t count() const { return std::ssize(dense) + std::ssize(packed); }

  Product product;  ///< It is swapped, and only its epilogue is of use.
  Matrix tokens;
  std::optional<Matrix> token_scales;
  /// Each product's weights, in one of these two ways. A dense matrix has a batch for each expert, and a row for each
  /// output.
  std::vector<Matrix> dense;
  std::vector<Strips> packed;
};

/// Declares m, n, k, `experts`, `used` of them, `largest_group`, `products`, the weights' format and the device's
/// facts.
Space declare_grouped_facts();
Values grouped_facts(const v1::Problem& problem, const GroupedProduct& work, const v1::Device& device,
                     int64_t scratch_bytes);

/// How the groups that the problem is tuned on fill tiles of `tile_n` rows, which come in steps of `granule`.
struct TileFilling {
  /// The blocks of a `cluster` divide the rows of a larger tile, and each counts as a tile.
  TileFilling(const Point& point, double granule, double cluster = 1);

  double tiles = 0;  ///< All of them, along the outputs too.
  double rows = 0;   ///< The mean of a tile, with its padding.
};

/// The most tiles that any sizes of the groups can take.
int64_t most_tiles(const Point& point);

void bind_grouped(KernelStepBase& step, gpu::ExpertArguments& arguments, const v1::Problem& problem,
                  const GroupedProduct& work, const Point& point, Rest rest);

/// The members of a Config that an ExpertAffine takes.
std::string affine_source(const v1::Problem& problem);

}  // namespace warptune::kernels
