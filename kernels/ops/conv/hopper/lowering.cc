#include "kernels/ops/conv/hopper/lowering.h"

#include <algorithm>

#include "kernels/mainloop/sm90/tensor_maps.h"
#include "kernels/ops/conv/unfold/unfold.h"

namespace warptune::kernels {
namespace {

/// With fewer bytes of channels than this, most of each step would be padding.
constexpr int64_t kFewChannelBytes = 64;
constexpr int64_t kLongestPixelStep = 8;
constexpr int64_t kMostParts = 256;

int64_t upper_corner(const WindowAxis& axis, int64_t size) {
  return axis.lower + (axis.pixels - 1) * axis.stride - (size - 1);
}

bool is_within_im2col(const Correlation& part) {
  const int64_t reach = part.rank == 1 ? 1 << 15 : part.rank == 2 ? 1 << 7 : 1 << 4;
  for (int digit = 0; digit < part.rank; ++digit) {
    const WindowAxis& axis = part.axes.at(digit);
    const int64_t size = part.input.extents.at(digit), upper = upper_corner(axis, size);
    if (size == 0 || std::min(axis.lower, upper) < -reach || std::max(axis.lower, upper) >= reach ||
        (axis.taps - 1) * axis.dilation >= 2 * reach || axis.stride > kLongestPixelStep) {
      return false;
    }
  }
  return true;
}

/// The stride between an image's pixels, if they are evenly spaced.
std::optional<int64_t> pixel_stride(const Images& images) {
  return flat_stride({images.extents[0], images.extents[1], images.extents[2], 1}, images.strides);
}

Images dense_like(Images images, const Matrix& rows) {
  images.first = rows;
  images.channel_stride = 1;
  images.strides = dense_strides(images.extents, rows.row_stride);
  return images;
}

Images channels_last_copy(const Images& images, Scratch& scratch) {
  const std::optional<int64_t> stride = pixel_stride(images);
  const bool repeats_images = images.strides[3] == 0 && images.extents[3] > 1;
  if (!stride || repeats_images) return dense_like(images, unfold(plain_window(images, images.channels), scratch));

  Matrix pixels = images.first;
  pixels.batch = images.extents[3];
  pixels.batch_stride = images.strides[3];
  pixels.rows = images.extents[0] * images.extents[1] * images.extents[2];
  pixels.row_stride = *stride;
  pixels.columns = images.channels;
  pixels.column_stride = images.channel_stride;
  return dense_like(images, repack(pixels, scratch));
}

bool suits_im2col(const Images& images) {
  for (size_t digit = 0; digit < images.extents.size(); ++digit) {
    const int64_t stride = images.strides.at(digit);
    if (images.extents.at(digit) > 1 && (stride == 0 || stride >= kLongestTmaStride / images.first.element_bytes()))
      return false;
  }
  return plain_window(images, images.channels).runs().has_rows_aligned_to(16);
}

HopperOperand im2col_operand(const Correlation& part) {
  return {!part.is_weight_gradient(), false, [part](int64_t pixels) {
            const Images& input = part.input;
            const int64_t bytes = input.first.element_bytes();
            v1::TensorMap map = operand_map_of(input.first, pixels);
            map.mutable_box()->RemoveLast();
            map.clear_extents();
            map.clear_byte_strides();
            map.add_extents(input.channels);
            for (int digit = 0; digit < gpu::kDigits; ++digit) {
              if (digit >= part.rank && digit < 3) continue;
              const int64_t extent = input.extents.at(digit);
              map.add_extents(extent);
              map.add_byte_strides(extent > 1 ? input.strides.at(digit) * bytes : round_up(input.channels * bytes, 16));
              if (digit == 3) break;
              const WindowAxis& axis = part.axes.at(digit);
              map.mutable_im2col()->add_lower_corner(static_cast<int32_t>(axis.lower));
              map.mutable_im2col()->add_upper_corner(static_cast<int32_t>(upper_corner(axis, extent)));
              map.mutable_im2col()->add_pixel_steps(static_cast<uint32_t>(axis.stride));
            }
            return map;
          }};
}

/// A matrix of outputs by inputs for each tap. The groups lie along whichever is w's first axis.
Matrix filter_matrices(const Correlation& part, Scratch& scratch) {
  const Images w = pixel_stride(part.other) ? part.other : channels_last_copy(part.other, scratch);
  Matrix matrix = w.first;
  matrix.batch = w.extents[0] * w.extents[1] * w.extents[2];
  matrix.batch_stride = pixel_stride(w).value_or(0);
  matrix.rows = w.extents[3];
  matrix.row_stride = w.strides[3];
  matrix.columns = w.channels;
  matrix.column_stride = w.channel_stride;
  return part.pass == v1::Conv::PASS_DGRAD ? matrix.transposed() : matrix;
}

/// A matrix of outputs by pixels for each group.
Matrix gradient_matrices(const Correlation& part, Scratch& scratch) {
  const Images y =
      flat_stride(part.other.extents, part.other.strides) ? part.other : channels_last_copy(part.other, scratch);
  Matrix matrix = y.first;
  matrix.batch = part.groups;
  matrix.batch_stride = part.groups > 1 ? part.outputs * y.channel_stride : 0;
  matrix.rows = part.outputs;
  matrix.row_stride = y.channel_stride;
  matrix.columns = part.pixel_count();
  matrix.column_stride = flat_stride(y.extents, y.strides).value_or(0);
  return matrix;
}

/// The input with the taps of the outer axes among its channels, and its rows padded.
Window folding_window(Correlation part) {
  WindowAxis& width = part.axes[0];
  width = {.pixels = (width.pixels - 1) * width.stride + width.taps, .lower = width.lower};
  return input_window(part);
}

bool has_few_channels(const Correlation& part) {
  return part.inputs * part.input.first.element_bytes() < kFewChannelBytes;
}

bool is_unpadded(const WindowAxis& axis, int64_t size) {
  return axis.lower == 0 && (axis.pixels - 1) * axis.stride + (axis.taps - 1) * axis.dilation < size;
}

/// Where a row of a window is an aligned run of memory as it lies, as in a transformer's patches, it can be one pixel's
/// channels. The rows of output then count as images if they can, which frees the height of TMA's limit on strides.
std::optional<Correlation> with_rows_joined(Correlation part) {
  auto& [width, height, depth] = part.axes;
  Images& input = part.input;
  if (part.pass != v1::Conv::PASS_FPROP || part.groups > 1 || input.table || !has_few_channels(part) ||
      width.dilation > 1 || !is_unpadded(width, input.extents[0]) || !input.has_dense_rows() ||
      !part.other.has_dense_rows() || part.pixel_count() == 0) {
    return std::nullopt;
  }
  part.inputs = part.other.channels = input.channels *= width.taps;
  part.other.extents[0] = part.other.channel_stride = input.channel_stride = 1;
  input.extents[0] = width.pixels;
  input.strides[0] *= width.stride;
  width = {.pixels = width.pixels};

  const int64_t row_step = height.stride * input.strides[1];
  if (part.rank == 2 && is_unpadded(height, input.extents[1]) &&
      (part.images == 1 || input.strides[3] == height.pixels * row_step)) {
    input.extents[1] = (height.taps - 1) * height.dilation + 1;
    input.extents[3] = part.images *= std::exchange(height.pixels, 1);
    input.strides[3] = row_step;
    height.stride = 1;
  }
  if (has_few_channels(part) || !suits_im2col(input) || !is_within_im2col(part)) return std::nullopt;
  return part;
}

}  // namespace

HopperLowering::HopperLowering(const v1::Problem& problem, const v1::Device& device, Scratch& scratch)
    : problem_(problem), parts_(correlations_of(problem)), joined_(with_rows_joined(parts_.front())) {
  if (joined_) {
    other_ = matrix_operand(filter_matrices(*joined_, scratch), scratch);
    return;
  }
  folds_ = try_folding(device, scratch);
  if (folds_) return;
  const Correlation& any = parts_.front();
  other_ = matrix_operand(any.is_weight_gradient() ? gradient_matrices(any, scratch) : filter_matrices(any, scratch),
                          scratch);
  if (suits_im2col(any.input)) return;
  copies_parts_ = try_slicing(scratch);
  if (copies_parts_) return;
  const Images input = channels_last_copy(any.input, scratch);
  for (Correlation& part : parts_) part.input = input;
}

/// If a copy of the whole input would not fit in the workspace, the parts are cut into runs of images whose copies do.
bool HopperLowering::try_slicing(const Scratch& scratch) {
  const Correlation any = parts_.front();
  Scratch all;
  channels_last_copy(any.input, all);
  const int64_t room = problem_.workspace_bytes() / 8 * 7 - scratch.bytes;
  if (any.is_weight_gradient() || all.bytes <= room || any.images < 2) return false;
  const int64_t fitting = room / std::max<int64_t>(1, ceil_div(all.bytes, any.images));
  if (fitting < 1 || ceil_div(any.images, fitting) * std::ssize(parts_) > kMostParts) return false;

  const std::vector<Correlation> phases = std::exchange(parts_, {});
  for (const Range& images : ranges_of(any.images, ceil_div(any.images, ceil_div(any.images, fitting)))) {
    for (const Correlation& phase : phases) {
      Correlation& part = parts_.emplace_back(phase);
      part.first_image = images.first;
      part.images = images.count;
    }
  }
  return true;
}

/// An input of few channels is copied with the outer taps among its channels. A whole window is then one run of
/// memory, and the windows of a row overlap. That goes a few images at a time, so that the copy stays in L2.
bool HopperLowering::try_folding(const v1::Device& device, Scratch& scratch) {
  const Correlation whole = parts_.front();
  if (parts_.size() > 1 || whole.is_weight_gradient() || whole.groups > 1 || whole.axes[0].dilation > 1 ||
      whole.taps() <= 1 || whole.images * whole.inputs * whole.pixel_count() == 0 || !has_few_channels(whole)) {
    return false;
  }
  Scratch all;
  unfold(folding_window(whole), all);
  const int64_t room = std::min(problem_.workspace_bytes() / 2, device.l2_bytes() * 2 / 3);
  const int64_t image_bytes = ceil_div(all.bytes, whole.images);
  if (image_bytes > std::min(problem_.workspace_bytes() / 2, kMostUnfoldedBytes)) return false;

  const int64_t at_once = ceil_div(whole.images, ceil_div(whole.images, std::max<int64_t>(1, room / image_bytes)));
  parts_.clear();
  for (const Range& images : ranges_of(whole.images, at_once)) {
    Correlation& part = parts_.emplace_back(whole);
    part.first_image = images.first;
    part.images = images.count;
  }

  Window filter = filter_window(whole);
  filter.outer[0] = std::exchange(filter.inner[1], 1);
  filter.outer_steps[0] = filter.inner_steps[1];
  Matrix copy = unfold(filter, scratch);
  copy.rows = whole.outputs;
  copy.columns = copy.row_stride *= filter.outer[0];
  other_ = matrix_operand(copy, scratch);
  return true;
}

Correlation HopperLowering::folded(const Correlation& part, Scratch& scratch) const {
  const Window window = folding_window(part);
  const Matrix copy = unfold(window, scratch);
  const WindowAxis& width = part.axes[0];
  const int64_t rows = part.pixel_count() / width.pixels, channels = width.taps * copy.row_stride;
  return {.input = {copy,
                    {width.pixels, 1, 1, rows},
                    {width.stride * copy.row_stride, 0, 0, window.outer[0] * copy.row_stride},
                    channels,
                    1},
          .axes = {{{.pixels = width.pixels}}},
          .images = rows,
          .inputs = channels,
          .outputs = part.outputs};
}

bool HopperLowering::fits() const {
  const Correlation& any = parts_.front();
  const int64_t bytes = any.input.first.element_bytes();
  if ((any.is_weight_gradient() && bytes != 2) || (any.groups > 1 && any.inputs * bytes % 16 != 0)) return false;
  return folds_ || joined_ || std::ranges::all_of(parts_, [](const Correlation& part) {
           return part.taps() == 0 || is_within_im2col(part);
         });
}

HopperLowering::Lowered HopperLowering::lower(const Correlation& part, Scratch& scratch) const {
  Correlation as_loaded = folds_ ? folded(part, scratch) : joined_.value_or(part);
  if (copies_parts_) {
    as_loaded.input.first.advance(std::exchange(as_loaded.first_image, 0) * part.input.strides[3]);
    as_loaded.input.extents[3] = part.images;
    as_loaded.input = channels_last_copy(as_loaded.input, scratch);
  }
  const HopperOperand windows = im2col_operand(as_loaded);
  if (part.is_weight_gradient())
    return {{product_of(problem_, part, gpu::kSlabRowBytes / 2), other_, windows}, as_loaded};
  return {{product_of(problem_, part), windows, other_}, as_loaded};
}

}  // namespace warptune::kernels
