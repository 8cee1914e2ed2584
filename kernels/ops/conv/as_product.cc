#include "kernels/ops/conv/as_product.h"

#include "core/expr/expr.h"
#include "core/problem/problem.h"
#include "kernels/ops/conv/fill/fill.h"
#include "kernels/ops/conv/window.h"

namespace warptune::kernels {
namespace {

/// Pixels times a filter.
std::optional<Product> pixels_product(const v1::Problem& problem, const Correlation& part, Indexing indexing,
                                      const Window& filter) {
  Window pixels = input_window(part);
  if (part.groups == 1 && !flat_stride(pixels.outer, pixels.outer_steps)) {
    indexing.batch = std::exchange(pixels.outer[3], 1);
    indexing.rows[3] = 1;
    indexing.coordinates.front() = {.name = indexing.coordinates.front().name, .step = 0, .batch_step = 1};
    indexing.coordinates[1].batch_step = 0;
    pixels.batch_stride = pixels.outer_steps[3];
  }
  const std::optional<Matrix> left = pixels.as_matrix(indexing.batch), right = filter.as_matrix(indexing.batch);
  if (!left || !right) return std::nullopt;
  Product product(problem, std::move(indexing), 0, 1, left->columns);
  product.left = *left;
  product.right = *right;
  return product;
}

std::optional<Product> weight_gradient_product(const v1::Problem& problem, const Correlation& part) {
  const std::optional<Matrix> y = plain_window(part.other, part.outputs).as_matrix(part.groups),
                              x = input_window(part).as_matrix(part.groups);
  if (!y || !x) return std::nullopt;
  Product product = product_of(problem, part);
  product.left = y->transposed();
  product.right = x->transposed();
  return product;
}

/// Each pixel of y gives one whole window of x. So the columns are the filter's channels and taps, in its own order.
std::optional<Product> data_gradient_product(const v1::Problem& problem, Correlation part) {
  Window terms{.inner = {part.outputs, 1, 1, 1}, .inner_steps = {part.other.channel_stride}};
  for (size_t digit = 0; WindowAxis & axis : part.axes) {
    if (axis.lower != 0 || axis.taps > axis.stride || (axis.taps > 1 && axis.dilation > 1)) return std::nullopt;
    terms.inner.at(digit + 1) = axis.taps;
    terms.inner_steps.at(digit + 1) = part.other.strides.at(digit);
    axis = {.pixels = axis.pixels, .step = axis.stride};
    ++digit;
  }
  if (!flat_stride(terms.inner, terms.inner_steps)) terms.put_taps_first();

  Indexing indexing = indexing_of(problem, part);
  indexing.columns = terms.inner;
  indexing.coordinates[1].digit = terms.first_tap_digit == 0 ? 3 : 0;
  const std::vector<std::string> names = coordinates_of(problem);
  for (int digit = 0; digit < part.rank; ++digit) {
    const std::string& name = names[part.rank - digit];
    if (part.other.extents.at(digit) == 1) continue;
    if (expr::uses_name(problem.epilogue(), name)) return std::nullopt;
    indexing.coordinates.push_back({name, false, terms.first_tap_digit + digit});
  }
  Window filter = filter_window(part);
  filter.outer = terms.inner;
  filter.outer_steps = terms.inner_steps;
  return pixels_product(problem, part, std::move(indexing), filter);
}

}  // namespace

std::optional<Product> conv_as_product(const v1::Problem& conv) {
  if (conv.conv().has_gather() || conv.conv().has_scatter() || flops_of(conv) == 0) return std::nullopt;
  const Correlation whole = whole_correlation(conv);
  if (whole.is_weight_gradient()) return weight_gradient_product(conv, whole);
  if (whole.pass == v1::Conv::PASS_DGRAD) return data_gradient_product(conv, whole);
  return pixels_product(conv, whole, indexing_of(conv, whole), filter_window(whole));
}

std::optional<ModeProduct> conv_as_contraction(const v1::Problem& conv) {
  const Correlation whole = whole_correlation(conv);
  const Window x = input_window(whole);
  const Images& y = whole.other;
  if (!whole.is_weight_gradient() || whole.taps() > 1 || whole.groups > 1 || x.is_padded() || x.table || y.table ||
      flops_of(conv) == 0 || conv_as_product(conv)) {
    return std::nullopt;
  }
  Product product = product_of(conv, whole);
  Groups groups;
  groups.left = 1;
  groups.right = 0;
  groups.rows = {{.extent = whole.outputs, .strides = {0, y.channel_stride, product.output.row_stride}}};
  groups.columns = {{.extent = whole.inputs, .strides = {x.inner_steps[0], 0, product.output.column_stride}}};
  for (size_t digit = 0; const int64_t extent : x.outer) {
    if (extent > 1)
      groups.depth.push_back({.extent = extent, .strides = {x.outer_steps.at(digit), y.strides.at(digit), 0}});
    ++digit;
  }
  groups.depth = merged(groups.depth);
  return ModeProduct(std::move(groups), std::move(product));
}

constinit const ProductView kConvView = {Form::kConv, conv_as_product,
                                         [](const v1::Problem& conv, const v1::Device& device, Plan& plan) {
                                           fill_unreached(conv, device, Reach::kWindows, plan);
                                         }};

}  // namespace warptune::kernels
