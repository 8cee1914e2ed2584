#include "tuner/check/reference.h"

#include <algorithm>
#include <cmath>
#include <random>

#include "core/problem/dtype.h"
#include "core/problem/expression_cuda.h"
#include "core/problem/gemm/packing.h"
#include "core/problem/problem.h"
#include "tuner/bench/expert_data.h"
#include "tuner/check/grouped_sums.h"
#include "tuner/check/mixture.h"
#include "tuner/check/sources.h"
#include "tuner/check/unpacking.h"

namespace warptune::tuner {
namespace {

using reference::kBlock;
using reference::Matrices;
using reference::MatrixIndex;

// Beyond so many elements, as beyond kMostFlops, the reference covers the edges and a random sample.
constexpr int64_t kMostCheckedElements = int64_t{1} << 28;
constexpr int64_t kFewestBlocks = 256, kMostBlocks = int64_t{1} << 22;
/// A sum is cut into parts of at least so many terms, until each SM has so many blocks.
constexpr int64_t kShortestPart = 512, kBlocksPerSm = 6;

/// The output, cut into blocks.
struct BlockGrid {
  BlockGrid(const v1::Problem& problem, const MatrixViews& views, bool may_sample,
            double most_flops = Reference::kMostFlops)
      : has_whole_rows(problem.has_moe()) {
    const auto [batches, rows, columns] = views.extents();
    coverage = {nullptr, rows, columns, static_cast<int>(std::clamp<int64_t>(rows, 1, kBlock)),
                static_cast<int>(std::clamp<int64_t>(columns, 1, kBlock))};
    extents = {batches, (rows + kBlock - 1) / kBlock, (columns + kBlock - 1) / kBlock};
    all = extents.batch * extents.row * extents.column;
    if (has_whole_rows) {
      // A mixture's tokens take far more memory than its output shows.
      constexpr double kFewestRowBlocks = 3, kMostBytes = 6e9;
      const double share = std::min(most_flops / (flops_of(problem) + 1),
                                    kMostBytes / static_cast<double>(mixture_bytes(problem, rows)));
      const auto row_blocks = static_cast<double>(extents.row);
      checked =
          static_cast<int64_t>(std::min(std::max(share * row_blocks, kFewestRowBlocks), row_blocks)) * extents.column;
      return;
    }
    const double depth =
        static_cast<double>(views.depth()) / static_cast<double>(problem.grouped().along_k() ? batches : 1);
    const auto affordable = static_cast<int64_t>(most_flops / (2.0 * kBlock * kBlock * (depth + 1)));
    const int64_t storable = kMostCheckedElements / (int64_t{coverage.block_rows} * coverage.block_columns);
    checked = may_sample ? std::min(all, std::clamp(std::min(affordable, storable), kFewestBlocks, kMostBlocks)) : all;
  }

  [[nodiscard]] std::vector<MatrixIndex> corners() const {
    std::vector<MatrixIndex> corners;
    std::mt19937_64 random(checked);
    for (int64_t n = 0; n < checked; ++n) {
      if (has_whole_rows) {  // They are evenly spaced, from the first to the last.
        const int64_t row = n / extents.column * (extents.row - 1) / std::max<int64_t>(checked / extents.column - 1, 1);
        corners.push_back({0, row * kBlock, n % extents.column * kBlock});
        continue;
      }
      // In a sample the first 27 blocks take every mix of first, last and any, and so does every other one after them.
      const auto pick = [&](int64_t extent, int64_t digit) -> int64_t {
        const int64_t kind = n < 27 || n % 2 == 0 ? n / digit % 3 : 2;
        return kind == 0 ? 0 : kind == 1 ? extent - 1 : static_cast<int64_t>(random() % extent);
      };
      const MatrixIndex block =
          checked == all
              ? MatrixIndex{n / extents.column / extents.row, n / extents.column % extents.row, n % extents.column}
              : MatrixIndex{pick(extents.batch, 9), pick(extents.row, 3), pick(extents.column, 1)};
      corners.push_back({block.batch, block.row * kBlock, block.column * kBlock});
    }
    return corners;
  }

  bool has_whole_rows;  ///< A sample has all the columns of its rows.
  reference::Coverage coverage;
  MatrixIndex extents;
  int64_t all;
  int64_t checked;
};

int64_t bounds_bytes_of(const v1::Problem& problem) {
  return reference::needs_wide_bounds(static_cast<reference::Type>(output_of(problem).dtype())) ? 16 : 8;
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
  return second.intermediate_bytes / dtype_bytes(operand_of(second.problem, OperandRole::kLeft).dtype()) *
         int64_t{sizeof(double)};
}

}  // namespace

double Reference::allowed_error() const { return allowed_error(views_.depth()); }

// It passes every order of summation in the stated types, and fails operands or partial sums that are narrower.
double Reference::allowed_error(int64_t terms) const {
  const v1::Problem& problem = last_.problem;
  const auto k = static_cast<double>(terms);
  const double roundings = 16 + (views_.repeats_terms() ? k : std::sqrt(k));  // Random errors cancel.
  const v1::DataType type = packing_of(problem).rounds_activations() ? v1::DATA_TYPE_E4M3 : problem.tensors(0).dtype();
  if (is_integer(type)) return 0;
  if (type == v1::DATA_TYPE_F64) return 0x1p-50 * roundings;
  if (type == v1::DATA_TYPE_F32 && !problem.tf32()) return 0x1p-21 * roundings;
  // Tensor cores cut sums off instead of rounding them, so their errors add up.
  const double summing = 0x1p-21 * (16 + k / 16);
  return summing + (type == v1::DATA_TYPE_F32 ? 4e-3 : dtype_bytes(type) == 1 ? 0x1p-8 : 0);
}

int64_t Reference::bytes_for(const v1::Problem& problem, int patterns, bool may_sample) {
  const Subproblem last = last_product_of(problem);
  const MatrixViews views(last.problem);
  const BlockGrid grid(last.problem, views, may_sample);
  const int64_t accumulators = views.factor_count() == 0 ? 0 : has_operand(problem, OperandRole::kSecondRight) ? 2 : 1;
  const int64_t per_element = accumulators * int64_t{sizeof(double)} + patterns * bounds_bytes_of(problem);
  const int64_t own =
      grid.checked * (per_element * grid.coverage.block_rows * grid.coverage.block_columns + sizeof(MatrixIndex));
  if (problem.has_moe())
    return own +
           mixture_bytes(problem, grid.checked / std::max<int64_t>(grid.extents.column, 1) * grid.coverage.block_rows);
  if (!is_chain(form_of(problem))) return own + unpacked_bytes(problem);
  return own + bytes_for(first_product_of(problem).problem, 1, false) + 2 * widened_bytes(last);
}

Reference::Reference(GpuContext& gpu, const v1::Problem& problem, bool may_sample, double most_flops)
    : gpu_(gpu), last_(last_product_of(problem)), views_(last_.problem) {
  if (is_pair(form_of(problem)) && !problem.has_moe()) first_ = first_product_of(problem);
  if (first_ && is_chain(form_of(problem))) hidden_ = std::make_unique<Reference>(gpu, first_->problem, false);
  if (views_.factor_count() == 1) {
    static constexpr double kOne = 1;
    one_ = DeviceBuffer(sizeof kOne);
    gpu.upload(one_.data(), &kOne, sizeof kOne);
  }

  const BlockGrid grid(last_.problem, views_, may_sample, most_flops);
  host_corners_ = grid.corners();
  blocks_ = grid.checked;
  corners_ = DeviceBuffer(blocks_ * int64_t{sizeof(MatrixIndex)});
  gpu.upload(corners_.data(), host_corners_.data(), corners_.bytes());
  coverage_ = grid.coverage;
  coverage_.corners = corners_.data<MatrixIndex>();
  for (const MatrixIndex& corner : host_corners_) {
    checked_elements_ += std::min<int64_t>(kBlock, coverage_.rows - corner.row) *
                         std::min<int64_t>(kBlock, coverage_.columns - corner.column);
  }
}

DeviceBuffer Reference::multiply(const Matrices& left, const Matrices& right, bool takes_magnitudes) const {
  DeviceBuffer acc(blocks_ * coverage_.block_rows * coverage_.block_columns * int64_t{sizeof(double)});
  multiply_into(acc, left, right, takes_magnitudes, false);
  return acc;
}

void Reference::multiply_into(const DeviceBuffer& acc, const Matrices& left, const Matrices& right,
                              bool takes_magnitudes, bool adds) const {
  // A weight gradient has few outputs and very long sums, which would keep only a few SMs busy.
  const int64_t wanted = kBlocksPerSm * gpu_.device().sm_count() / std::max<int64_t>(blocks_, 1);
  const auto parts = static_cast<int>(std::max<int64_t>(1, std::min(wanted, views_.depth() / kShortestPart)));
  if (parts > 1 && !adds) gpu_.set_bytes(acc.data(), 0, acc.bytes());
  gpu_.run("product", blocks_ * parts,
           reference::ProductArguments{coverage_, left, right, views_.depth(), acc.data<double>(), takes_magnitudes,
                                       parts, adds || parts > 1});
}

Reference::Intervals Reference::intervals_for(std::span<void* const> tensors, reference::Pattern pattern, double error,
                                              double term_size) const {
  return intervals_of(bounds_for(tensors, pattern, term_size), tensors, error);
}

Reference::Intervals Reference::intervals_after(Intervals& left, std::span<void* const> tensors) const {
  const v1::Problem& problem = last_.problem;
  // The worst case of rounding to e4m3 would allow any result, so those errors count as independent.
  const bool is_rounded = packing_of(problem).rounds_activations();
  if (is_rounded) {
    const v1::Tensor& a = problem.tensors(0);
    gpu_.run("allow_for_rounding", gpu_.blocks_for(element_count(a) / kPanelInputs + a.shape(0)),
             reference::RoundingSpreadArguments{left.first.data<double>(), left.second.data<double>(), a.shape(0),
                                                a.shape(1), a.strides(0)});
  }
  const auto sums_of = [&](const DeviceBuffer& values, int power) {
    return GroupedSums{.power = power}(gpu_, problem, tensors, left_in(values, tensors), coverage_, blocks_);
  };
  const Sums sums{.acc = sums_of(left.first, 0), .slack = sums_of(left.second, is_rounded ? 2 : 1)};
  if (is_rounded) {
    const int64_t count = sums.slack.bytes() / int64_t{sizeof(double)};
    gpu_.run("bound_by_deviations", gpu_.blocks_for(count),
             reference::DeviationArguments{sums.slack.data<double>(), count});
  }
  return intervals_of(bounds_of(sums, tensors), tensors, 0);
}

Matrices Reference::left_in(const DeviceBuffer& values, std::span<void* const> tensors) const {
  Matrices left = views_.left(tensors);
  left.data = values.data();
  left.type = reference::Type::kF64;
  return left;
}

Reference::Intervals Reference::intervals_of(const DeviceBuffer& bounds, std::span<void* const> tensors,
                                             double error) const {
  const v1::Tensor& output = output_of(last_.problem);
  const int64_t bytes = span_bytes(output) / dtype_bytes(output.dtype()) * int64_t{sizeof(double)};
  Intervals intervals(bytes, bytes);
  gpu_.run("spread", blocks_,
           reference::SpreadArguments{coverage_, views_.output(tensors), bounds.data(), error,
                                      intervals.first.data<double>(), intervals.second.data<double>()});
  WARPTUNE_CUDA(cuStreamSynchronize, gpu_.stream());
  return intervals;
}

std::pair<DeviceBuffer, DeviceBuffer> Reference::chained_acc(const std::vector<void*>& first,
                                                             const std::vector<void*>& second,
                                                             reference::Pattern pattern) const {
  const auto [middles, spreads] = hidden_->intervals_for(first, pattern, allowed_error());
  std::pair acc(multiply(left_in(middles, second), views_.right(second)),
                multiply(left_in(spreads, second), views_.right(second), true));
  WARPTUNE_CUDA(cuStreamSynchronize, gpu_.stream());
  return acc;
}

DeviceBuffer Reference::bounds_for(std::span<void* const> whole, reference::Pattern pattern, double term_size) const {
  const v1::Problem& problem = last_.problem;
  if (problem.has_moe()) return mixture_bounds(gpu_, problem, whole, coverage_, host_corners_);
  const std::vector<void*> tensors = tensors_of(last_, whole);
  const std::vector<void*> first = first_ ? tensors_of(*first_, whole) : std::vector<void*>();
  const bool is_exact = pattern != reference::Pattern::kNormal && !packing_of(problem).rounds_activations();
  const auto error_of = [&](int64_t terms) {
    return reference::SumError{!is_exact && terms > 0 ? allowed_error(terms) : 0,
                               (16 + std::sqrt(static_cast<double>(terms))) * term_size};
  };
  Sums sums{.error = error_of(views_.depth())};
  if (problem.grouped().along_k()) {
    std::vector<reference::SumError> errors;
    std::ranges::transform(download_group_sizes(gpu_, problem, tensors), std::back_inserter(errors), error_of);
    sums.error_of_batch = DeviceBuffer(std::ssize(errors) * int64_t{sizeof(reference::SumError)});
    gpu_.upload(sums.error_of_batch.data(), errors.data(), sums.error_of_batch.bytes());
  }
  Factor left, right, second_right;
  if (hidden_) {
    std::tie(sums.acc, sums.slack) = chained_acc(first, tensors, pattern);
  } else if (problem.has_grouped()) {
    left = left_factor(gpu_, problem, views_.left(tensors));
    sums.acc = GroupedSums{}(gpu_, problem, tensors, left.matrices, coverage_, blocks_);
    if (has_operand(problem, OperandRole::kSecondRight))
      sums.acc2 = GroupedSums{.product = 1}(gpu_, problem, tensors, left.matrices, coverage_, blocks_);
  } else if (views_.factor_count() > 0) {
    left = left_factor(gpu_, problem, views_.left(tensors));
    right = right_factor(gpu_, problem, views_.right(tensors, one_.data<double>()));
    sums.acc = multiply(left.matrices, right.matrices);
    for (const Matrices& addend : views_.right_addends(tensors))
      multiply_into(sums.acc, left.matrices, addend, false, true);
    if (first_) {
      second_right = right_factor(gpu_, problem, MatrixViews(first_->problem).right(first));
      sums.acc2 = multiply(left.matrices, second_right.matrices);
    }
  }
  return bounds_of(sums, tensors);
}

DeviceBuffer Reference::bounds_of(const Sums& sums, std::span<void* const> tensors) const {
  const v1::Problem& problem = last_.problem;
  DeviceBuffer bounds(blocks_ * coverage_.block_rows * coverage_.block_columns * bounds_bytes_of(problem));
  reference::BoundsArguments arguments{.coverage = coverage_,
                                       .acc = sums.acc.data<double>(),
                                       .error = sums.error,
                                       .error_of_batch = sums.error_of_batch.data<reference::SumError>(),
                                       .acc2 = sums.acc2.data<double>(),
                                       .slack = sums.slack.data<double>()};
  for (int index = 0; const v1::Expr::Element& read : expr::elements_of(problem.epilogue()))
    arguments.operands[index++] = views_.operand(tensors, read);
  for (int axis = 0; axis < std::ssize(coordinates_of(problem)); ++axis)
    arguments.coordinates[axis] = views_.coordinate(axis);
  std::ranges::copy(scalars_for(problem), arguments.scalars);
  arguments.output_type = static_cast<reference::Type>(output_of(problem).dtype());
  arguments.bounds = bounds.data();
  gpu_.run(bounds_source(problem, gpu_.device().architecture()), "bounds", blocks_, arguments);
  WARPTUNE_CUDA(cuStreamSynchronize, gpu_.stream());
  return bounds;
}

void Reference::compare(const TensorSet& set, const DeviceBuffer& bounds, reference::WrongElements* wrong_elements,
                        Tolerance tolerance, bool describes_worst) const {
  const Matrices output = views_.output(tensors_of(last_, set.tensors()));
  gpu_.run("compare", blocks_,
           reference::CompareArguments{coverage_, output, bounds.data(), wrong_elements, tolerance.rtol, tolerance.atol,
                                       describes_worst});
}

}  // namespace warptune::tuner
