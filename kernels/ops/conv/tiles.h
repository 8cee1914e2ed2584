// Host code for the families that cut each plane of the output into tiles, and have the filter's shape compiled in.
#pragma once

#include "kernels/epilogue/formula.h"
#include "kernels/family/own_family.h"
#include "kernels/ops/conv/window.h"

namespace warptune::kernels {

/// An expression for the input pixels of a tile, including its halo. It needs `tile_p` and `tile_q`.
constexpr std::string_view kTileInputPixels =
    "((tile_p - 1) * stride_p + (taps_p - 1) * dilation_p + 1) * ((tile_q - 1) * stride_q + (taps_q - 1) * dilation_q "
    "+ 1)";

void declare_tile_facts(Space& space);
Values tile_facts(const v1::Problem& problem, const v1::Device& device, const Correlation& part);

/// Whether `channels` adjacent channels of the output can be stored as one vector.
bool stores_vectors(const Matrix& output, int64_t channels);

/// The members that the Config types of all these kernels have: the element type, and the tile's and filter's shapes.
std::string tile_config(const Correlation& part, const Point& point);

/// Fills in what the kernels' arguments have in common: the output's tiles and the epilogue.
template <class Arguments>
void bind_output_tiles(KernelStep<Arguments>& step, const v1::Problem& problem, const Product& product,
                       const Correlation& part, const Point& point) {
  Arguments& arguments = step.arguments;
  arguments.width = point.u32("width");
  arguments.height = point.u32("height");
  arguments.depth = static_cast<gpu::u32>(part.axes[2].pixels);
  arguments.tiles =
      nest_of({ceil_div(point["width"], point["tile_q"]), ceil_div(point["height"], point["tile_p"]), arguments.depth});
  arguments.tile_count = point.u32("tiles");
  bind_epilogue(step, arguments.epilogue, problem, product);
  step.step().set_shared_bytes(point.u32("shared_bytes"));
  step.step().set_dependent_launch(point["architecture"] >= 90);
}

/// The filter, or y for the weight gradient.
Window other_window(const Correlation& part);

/// Appends a weight gradient's step again, as the kernel that adds up the workers' `count` partial sums each.
void add_total_step(KernelStepBase& step, const v1::Problem& problem, const Product& product, const KernelText& text,
                    int64_t count, const Point& point, Plan& plan);

using PartFacts = Values (*)(const v1::Problem&, const v1::Device&, const Correlation&);
using BuildPart = std::function<void(const v1::Problem&, const Correlation&, const Point&, Plan&)>;

/// A family that takes a convolution's correlations one after the other.
OwnFamily tiled_family(std::string_view name, Space space, std::string revision, PartFacts part_facts,
                       double (*predict_us)(const Point&), const BuildPart& build_part);

}  // namespace warptune::kernels
