// Host code for the families that cut each plane of the output into tiles, and have the filter's shape compiled in.
#pragma once

#include "kernels/family/own_family.h"
#include "kernels/ops/conv/window.h"

namespace warptune::kernels {

/// An expression for the input pixels of a tile, including its halo. It needs `tile_p` and `tile_q`.
constexpr std::string_view kTileInputPixels =
    "((tile_p - 1) * stride_p + (taps_p - 1) * dilation_p + 1) * ((tile_q - 1) * stride_q + (taps_q - 1) * dilation_q "
    "+ 1)";

void declare_tile_facts(Space& space);
Values tile_facts(const v1::Problem& problem, const v1::Device& device, const Correlation& part);

/// The correlation with the most taps. It needs the most registers and shared memory, so a configuration that fits it
/// also fits the others.
Correlation widest_part(const v1::Problem& problem);

/// Whether `channels` adjacent channels of the output can be stored as one vector.
bool stores_vectors(const Matrix& output, int64_t channels);

/// The members that the Config types of all these kernels have: the element type, and the tile's and filter's shapes.
std::string tile_config(const Correlation& part, const Point& point);

template <class Arguments>
void bind_output_tiles(KernelStepBase& step, Arguments& arguments, const Correlation& part, const Point& point) {
  arguments.width = point.u32("width");
  arguments.height = point.u32("height");
  arguments.depth = static_cast<gpu::u32>(part.axes[2].pixels);
  arguments.tiles =
      nest_of({ceil_div(point["width"], point["tile_q"]), ceil_div(point["height"], point["tile_p"]), arguments.depth});
  step.step().set_dependent_launch(point["architecture"] >= 90);
}

template <class Arguments>
void bind_tiles(KernelStepBase& step, Arguments& arguments, const Correlation& part, const Point& point) {
  bind_window(step, arguments.input, input_window(part));
  arguments.row_stride = part.input.strides[1];
  bind_output_tiles(step, arguments, part, point);
}

struct TiledFamily {
  const OwnFamily& whole;
  Values (*part_facts)(const v1::Problem&, const v1::Device&, const Correlation&);
  void (*build_part)(const v1::Problem&, const Correlation&, const Point&, Plan&);
};

void build_tiled_parts(const TiledFamily& family, const v1::Problem& problem, const v1::Device& device,
                       const Point& point, Plan& plan);

}  // namespace warptune::kernels
