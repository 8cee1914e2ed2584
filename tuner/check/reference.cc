#include "tuner/check/reference.h"

#include <algorithm>
#include <cmath>
#include <random>

#include "core/problem/dtype.h"
#include "core/problem/problem.h"
#include "tuner/check/sources.h"

namespace warptune::tuner {
namespace {

using reference::kBlock;
using reference::Matrices;
using reference::Place;

// Beyond this, as beyond its flops, the reference covers the edges and a random sample.
constexpr int64_t kMostCheckedElements = int64_t{1} << 28;
constexpr int64_t kFewestBlocks = 256, kMostBlocks = int64_t{1} << 22;

/// The output, cut into blocks.
struct BlockGrid {
  BlockGrid(const Meaning& meaning, bool may_sample, double most_flops = Reference::kMostFlops)
      : BlockGrid(meaning.extents(), meaning.depth(), most_flops) {
    if (!may_sample) checked = all;
  }

  BlockGrid(Place output, int64_t depth, double most_flops)
      : coverage{nullptr, output.row, output.column, static_cast<int>(std::clamp<int64_t>(output.row, 1, kBlock)),
                 static_cast<int>(std::clamp<int64_t>(output.column, 1, kBlock))},
        extents{output.batch, (output.row + kBlock - 1) / kBlock, (output.column + kBlock - 1) / kBlock},
        all(extents.batch * extents.row * extents.column) {
    const double affordable = most_flops / (2.0 * kBlock * kBlock * static_cast<double>(depth + 1));
    const int64_t storable = kMostCheckedElements / (int64_t{coverage.block_rows} * coverage.block_columns);
    checked =
        std::min(all, std::clamp(std::min(static_cast<int64_t>(affordable), storable), kFewestBlocks, kMostBlocks));
  }

  [[nodiscard]] std::vector<Place> corners() const {
    std::vector<Place> corners;
    std::mt19937_64 random(checked);
    for (int64_t n = 0; n < checked; ++n) {
      // In a sample the first 27 blocks take every mix of first, last and any, and so does every other one after them.
      const auto pick = [&](int64_t extent, int64_t digit) -> int64_t {
        const int64_t kind = n < 27 || n % 2 == 0 ? n / digit % 3 : 2;
        return kind == 0 ? 0 : kind == 1 ? extent - 1 : static_cast<int64_t>(random() % extent);
      };
      const Place block =
          checked == all ? Place{n / extents.column / extents.row, n / extents.column % extents.row, n % extents.column}
                         : Place{pick(extents.batch, 9), pick(extents.row, 3), pick(extents.column, 1)};
      corners.push_back({block.batch, block.row * kBlock, block.column * kBlock});
    }
    return corners;
  }

  reference::Coverage coverage;
  Place extents;
  int64_t all;
  int64_t checked;
};

int64_t bounds_bytes_of(const v1::Problem& problem) {
  return reference::needs_wide_bounds(static_cast<reference::Type>(output_of(problem).dtype())) ? 16 : 8;
}

/// How far a sum of k products of normal values may be off, as a share of its typical size. It passes every order of
/// summation in the stated types, and fails operands or partial sums that are narrower.
double allowed_error(const v1::Problem& problem, const Meaning& meaning) {
  const auto k = static_cast<double>(meaning.depth());
  const double roundings = 16 + (meaning.repeats_terms() ? k : std::sqrt(k));  // Those of unlike terms cancel.
  const v1::DataType type = problem.tensors(0).dtype();
  if (is_integer(type)) return 0;
  if (type == v1::DATA_TYPE_F64) return 0x1p-50 * roundings;
  if (type == v1::DATA_TYPE_F32 && !problem.tf32()) return 0x1p-21 * roundings;
  // Tensor cores cut sums off instead of rounding them, so their errors add up.
  const double summing = 0x1p-21 * (16 + k / 16);
  return summing + (type == v1::DATA_TYPE_F32 ? 4e-3 : dtype_bytes(type) == 1 ? 0x1p-8 : 0);
}

Subproblem last_product_of(const v1::Problem& problem) {
  if (is_chain(form_of(problem))) return second_product_of(problem);
  Subproblem whole{problem};
  for (int index = 0; index < problem.tensors_size(); ++index) whole.places.push_back({index});
  return whole;
}

/// The first element of each of a product's tensors. The intermediate has none.
std::vector<void*> tensors_of(const Subproblem& product, std::span<void* const> whole) {
  std::vector<void*> tensors(product.places.size());
  std::ranges::transform(product.places, tensors.begin(),
                         [&](const Subproblem::Place& place) { return place.tensor ? whole[*place.tensor] : nullptr; });
  return tensors;
}

/// What a chain's intermediate takes as f64.
int64_t widened_bytes(const Subproblem& second) {
  return second.intermediate_bytes / dtype_bytes(second.problem.tensors(0).dtype()) * int64_t{sizeof(double)};
}

}  // namespace

int64_t Reference::bytes_for(const v1::Problem& problem, int patterns, bool may_sample) {
  const Subproblem last = last_product_of(problem);
  const BlockGrid grid(Meaning(last.problem), may_sample);
  const int64_t sums = problem.has_elementwise() ? 0 : is_pair(form_of(problem)) ? 2 : 1;
  const int64_t per_element = sums * int64_t{sizeof(double)} + patterns * bounds_bytes_of(problem);
  const int64_t own =
      grid.checked * (per_element * grid.coverage.block_rows * grid.coverage.block_columns + sizeof(Place));
  if (!is_chain(form_of(problem))) return own;
  return own + bytes_for(first_product_of(problem).problem, 1, false) + 2 * widened_bytes(last);
}

Reference::Reference(Workshop& workshop, const v1::Problem& problem, bool may_sample, double most_flops)
    : workshop_(workshop), last_(last_product_of(problem)), meaning_(last_.problem) {
  if (is_pair(form_of(problem))) first_ = first_product_of(problem);
  if (first_ && is_chain(form_of(problem))) hidden_ = std::make_unique<Reference>(workshop, first_->problem, false);

  const BlockGrid grid(meaning_, may_sample, most_flops);
  const std::vector<Place> corners = grid.corners();
  blocks_ = grid.checked;
  corners_ = DeviceBuffer(blocks_ * int64_t{sizeof(Place)});
  workshop.upload(corners_.data(), corners.data(), corners_.bytes());
  coverage_ = grid.coverage;
  coverage_.corners = corners_.data<Place>();
  for (const Place& corner : corners) {
    checked_elements_ += std::min<int64_t>(kBlock, coverage_.rows - corner.row) *
                         std::min<int64_t>(kBlock, coverage_.columns - corner.column);
  }
}

DeviceBuffer Reference::multiply(const Matrices& left, const Matrices& right, bool takes_magnitudes) const {
  DeviceBuffer sums(blocks_ * coverage_.block_rows * coverage_.block_columns * int64_t{sizeof(double)});
  workshop_.run(
      "product", blocks_,
      reference::ProductArguments{coverage_, left, right, meaning_.depth(), sums.data<double>(), takes_magnitudes});
  return sums;
}

std::pair<DeviceBuffer, DeviceBuffer> Reference::intervals_for(std::span<void* const> tensors,
                                                               reference::Pattern pattern, double error) const {
  const v1::Tensor& output = output_of(last_.problem);
  const int64_t bytes = span_bytes(output) / dtype_bytes(output.dtype()) * int64_t{sizeof(double)};
  const DeviceBuffer bounds = bounds_for(tensors, pattern);
  std::pair<DeviceBuffer, DeviceBuffer> intervals(bytes, bytes);
  const Matrices places = meaning_.indexed(tensors, output.name(), coordinates_of(last_.problem));
  workshop_.run("spread", blocks_,
                reference::SpreadArguments{coverage_, places, bounds.data(), error, intervals.first.data<double>(),
                                           intervals.second.data<double>()});
  WARPTUNE_CUDA(cuStreamSynchronize, workshop_.stream());
  return intervals;
}

std::pair<DeviceBuffer, DeviceBuffer> Reference::chained_sums(const std::vector<void*>& first,
                                                              const std::vector<void*>& second,
                                                              reference::Pattern pattern) const {
  const auto [middles, spreads] = hidden_->intervals_for(first, pattern, allowed_error(last_.problem, meaning_));
  const auto widened = [&](const DeviceBuffer& values) {
    Matrices left = meaning_.left(second);
    left.data = values.data();
    left.type = reference::Type::kF64;
    return left;
  };
  std::pair sums(multiply(widened(middles), meaning_.right(second)),
                 multiply(widened(spreads), meaning_.right(second), true));
  WARPTUNE_CUDA(cuStreamSynchronize, workshop_.stream());
  return sums;
}

DeviceBuffer Reference::bounds_for(std::span<void* const> whole, reference::Pattern pattern) const {
  const v1::Problem& problem = last_.problem;
  const std::vector<void*> tensors = tensors_of(last_, whole);
  const std::vector<void*> first = first_ ? tensors_of(*first_, whole) : std::vector<void*>();
  DeviceBuffer sums, second_sums, slack;
  if (hidden_) {
    std::tie(sums, slack) = chained_sums(first, tensors, pattern);
  } else if (!problem.has_elementwise()) {
    sums = multiply(meaning_.left(tensors), meaning_.right(tensors));
    if (first_) second_sums = multiply(meaning_.left(tensors), Meaning(first_->problem).right(first));
  }
  DeviceBuffer bounds(blocks_ * coverage_.block_rows * coverage_.block_columns * bounds_bytes_of(problem));

  const int64_t k = meaning_.depth();
  const double error = pattern == reference::Pattern::kNormal && k > 0 ? allowed_error(problem, meaning_) : 0;
  reference::BoundsArguments arguments{coverage_,
                                       sums.data<double>(),
                                       error,
                                       16 + std::sqrt(static_cast<double>(k)),
                                       second_sums.data<double>(),
                                       slack.data<double>()};
  for (int index = 0; const v1::Expr::Element& element : bounds_operands(problem)) {
    arguments.operands[index++] =
        meaning_.indexed(tensors, element.tensor(), {element.coordinates().begin(), element.coordinates().end()});
  }
  for (int axis = 0; axis < std::ssize(coordinates_of(problem)); ++axis)
    arguments.coordinates[axis] = meaning_.coordinate(axis);
  std::ranges::copy(scalars_for(problem), arguments.scalars);
  arguments.output_type = static_cast<reference::Type>(output_of(problem).dtype());
  arguments.bounds = bounds.data();
  workshop_.run(bounds_source(problem, workshop_.device().architecture()), "bounds", blocks_, arguments);
  WARPTUNE_CUDA(cuStreamSynchronize, workshop_.stream());
  return bounds;
}

void Reference::compare(const TensorSet& set, const DeviceBuffer& bounds, reference::Verdict* verdict,
                        Tolerance tolerance, bool describes_worst) const {
  const v1::Problem& problem = last_.problem;
  const Matrices output =
      meaning_.indexed(tensors_of(last_, set.tensors()), output_of(problem).name(), coordinates_of(problem));
  workshop_.run("compare", blocks_,
                reference::CompareArguments{coverage_, output, bounds.data(), verdict, tolerance.rtol, tolerance.atol,
                                            describes_worst});
}

}  // namespace warptune::tuner
