// All three passes of a convolution in one form, which is all that the kernels know:
//
//   output[image, pixel, o] = sum over tap and i of input[image, lower + pixel * stride + tap * dilation, i] *
//   filter[o, tap, i]
//
// The data gradient is one of these for each phase of the stride. The weight gradient has the same windows, and sums
// them over images and pixels against y.
#pragma once

#include <vector>

#include "kernels/epilogue/product.h"

namespace warptune::kernels {

/// The tensor x, y or w as a batch of images. Each filter of w is one image. The axes are width, height, depth and
/// image.
struct Images {
  Matrix first;  ///< Only its address and element type are used.
  PerDigit extents = {1, 1, 1, 1};
  PerDigit strides = {};
  int64_t channels = 0;
  int64_t channel_stride = 0;
  std::optional<RowTable> table;  ///< Set for a gathered tensor, whose `strides` are then its index tensor's.

  [[nodiscard]] double bytes() const;
  /// Whether the elements of each row of pixels are contiguous.
  [[nodiscard]] bool has_dense_rows() const { return (channels == 1 || channel_stride == 1) && strides[0] == channels; }
};

/// The problem's tensor number `index`.
Images images_of(const v1::Problem& problem, int index);

struct WindowAxis {
  int64_t pixels = 1, taps = 1;
  int64_t lower = 0, stride = 1, dilation = 1;
  int64_t origin = 0, step = 1;         ///< A pixel's coordinate in the problem's output is origin + pixel * step.
  int64_t first_tap = 0, tap_step = 1;  ///< A tap's coordinate in w is first_tap + tap * tap_step.
};

struct Correlation {
  v1::Conv::Pass pass = v1::Conv::PASS_FPROP;
  Images input;
  Images other;  ///< The second operand: w, or y for the weight gradient.
  int rank = 1;
  std::array<WindowAxis, 3> axes;  ///< Width, height and depth, in this order.
  int64_t first_image = 0, images = 0;
  int64_t groups = 1, inputs = 0, outputs = 0;  ///< `inputs` and `outputs` count the channels of one group.
  bool taps_first = false;  ///< Among the terms of a window, the taps change faster than the channel.

  [[nodiscard]] bool is_weight_gradient() const { return pass == v1::Conv::PASS_WGRAD; }
  [[nodiscard]] PerDigit pixels() const { return {axes[0].pixels, axes[1].pixels, axes[2].pixels, images}; }
  [[nodiscard]] int64_t pixel_count() const { return axes[0].pixels * axes[1].pixels * axes[2].pixels * images; }
  [[nodiscard]] int64_t taps() const { return axes[0].taps * axes[1].taps * axes[2].taps; }
};

/// The problem's tensors and channels, with the windows of its forward pass. That is the whole of every pass but the
/// data gradient.
Correlation whole_correlation(const v1::Problem& problem);

/// Returns one or more correlations, which together have each element of the output once. Those without taps are left
/// to fill_unreached().
/// Throws kFailedPrecondition if a data gradient's strides give too many phases.
std::vector<Correlation> correlations_of(const v1::Problem& problem);

const Correlation& largest_of(const std::vector<Correlation>& parts);

/// The correlation as a matrix product. Its result is pixels by outputs. For the weight gradient it is outputs by taps
/// and inputs, with the inputs padded to `input_multiple`. Each group is a batch, unless `side_by_side` puts the
/// outputs of all groups in one matrix.
Product product_of(const v1::Problem& problem, const Correlation& correlation, int64_t input_multiple = 1,
                   bool side_by_side = false);
/// What that product runs over. Unless it is a weight gradient, the image and the channel are its first coordinates.
Indexing indexing_of(const v1::Problem& problem, const Correlation& correlation, int64_t input_multiple = 1,
                     bool side_by_side = false);

/// Whether this is a data gradient with its channels first, in which several phases of the stride share each row.
bool stores_with_gaps(const v1::Problem& problem);

/// Corrects a product's facts about memory traffic: overlapping windows share their input, and the correlation may be
/// only one phase of the problem.
void add_window_facts(const v1::Problem& problem, const Correlation& correlation, Values& facts);

}  // namespace warptune::kernels
