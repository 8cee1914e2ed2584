#include "tuner/check/expected_output.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <map>

#include "core/problem/dtype.h"
#include "core/problem/problem.h"
#include "core/spec/definition.h"
#include "core/spec/elements.h"
#include "core/spec/tensors.h"
#include "tuner/check/quartile.h"

namespace warptune::tuner {
namespace {

// What counts as a gross error: so many times the tolerance up to a limit, in more than so large a share of the
// elements.
constexpr double kGrossFactor = 64, kLargestGrossRtol = 0.125, kGrossShare = 0.01;

/// A few units in the last place of the narrow types, and room for another order of summation in the wide ones.
double default_rtol(v1::DataType type) {
  static const std::map<v1::DataType, double> kRtols = {{v1::DATA_TYPE_F64, 1e-10},  {v1::DATA_TYPE_F32, 1e-4},
                                                        {v1::DATA_TYPE_F16, 4e-3},   {v1::DATA_TYPE_BF16, 2e-2},
                                                        {v1::DATA_TYPE_E4M3, 0.125}, {v1::DATA_TYPE_E5M2, 0.25}};
  return kRtols.contains(type) ? kRtols.at(type) : 0;
}

}  // namespace

int64_t ExpectedOutput::bytes_for(const v1::Problem& problem, int tensor) {
  const int64_t dense = span_bytes(spec::densely(problem.tensors(tensor)));
  const int64_t gathered = spec::is_dense(problem.tensors(tensor)) ? 0 : dense;
  if (!problem.custom().definition().buffers(tensor).has_expression()) return gathered + dense;
  return gathered + Reference::bytes_for(spec::expression_problem(problem, tensor), 1, false) +
         16 * element_count(problem.tensors(tensor));
}

ExpectedOutput::ExpectedOutput(GpuContext& gpu, const v1::Problem& problem, int tensor, const CustomTensors& inputs,
                               const jit::Artifacts& artifacts, Strictness strictness, double least_atol)
    : gpu_(gpu),
      index_(tensor),
      tensor_(problem.tensors(tensor)),
      buffer_(problem.custom().definition().buffers(tensor)),
      is_strict_(strictness == Strictness::kEveryElement),
      least_atol_(least_atol) {
  const v1::Tensor dense = spec::densely(tensor_);
  if (!spec::is_dense(tensor_)) gathered_ = DeviceBuffer(span_bytes(dense));
  if (buffer_.has_expression()) {
    evaluate(problem, inputs);
  } else {
    values_ = DeviceBuffer(span_bytes(dense));
    if (buffer_.has_expected()) load_data(gpu, dense, buffer_.expected(), tensor, artifacts, values_.data());
  }
  if (!is_adopted()) choose_tolerance();
}

void ExpectedOutput::evaluate(const v1::Problem& problem, const CustomTensors& inputs) {
  const v1::Problem elementwise = spec::expression_problem(problem, index_);
  std::vector<void*> operands;
  for (const v1::Tensor& operand : elementwise.tensors())
    operands.push_back(inputs.at(operands.empty() ? index_ : std::stoi(operand.name().substr(1))));
  std::tie(values_, spreads_) =
      Reference(gpu_, elementwise, false).intervals_for(operands, reference::Pattern::kNormal);
}

const char* ExpectedOutput::without_gaps(const char* elements) const {
  if (spec::is_dense(tensor_)) return elements;
  gather_elements(gpu_, tensor_, elements, gathered_.data());
  return gathered_.data();
}

void ExpectedOutput::adopt(const char* elements) {
  gpu_.copy(values_.data(), without_gaps(elements), values_.bytes());
  choose_tolerance();
}

// A sum that cancels is off by a share of its terms, not of itself. The typical element stands in for those.
void ExpectedOutput::choose_tolerance() {
  tolerance_ = {buffer_.has_rtol() ? buffer_.rtol() : default_rtol(tensor_.dtype()), buffer_.atol()};
  if (!is_strict_) {
    const double usual = std::max(tolerance_.rtol, default_rtol(tensor_.dtype()));
    tolerance_.rtol = std::max(usual, std::min(kGrossFactor * usual, kLargestGrossRtol));
  }
  if (tolerance_.rtol > 0 && (!buffer_.has_atol() || !is_strict_))
    tolerance_.atol = std::max({tolerance_.atol, least_atol_, 2 * tolerance_.rtol * typical_magnitude()});
}

double ExpectedOutput::typical_magnitude() const {
  constexpr int64_t kRuns = 61, kRunLength = 256;
  const int64_t count = element_count(tensor_), size = dtype_bytes(expected_type()),
                length = std::min(count, kRunLength);
  std::vector<double> magnitudes;
  std::string run(length * size, '\0');
  for (int64_t n = 0; n < kRuns && count > 0; ++n) {
    gpu_.download(run.data(), values_.data() + (count - length) * n / (kRuns - 1) * size, run.size());
    for (size_t at = 0; at < run.size(); at += size) {
      if (const double value = spec::load_element(expected_type(), &run[at]); std::isnormal(value))
        magnitudes.push_back(std::abs(value));
    }
  }
  std::ranges::sort(magnitudes);
  if (magnitudes.empty()) return 0;
  // At a large scale, half of a gated tensor holds next to nothing.
  return is_strict_ ? lower_quartile_without_mask(magnitudes) : magnitudes[magnitudes.size() * 3 / 4];
}

void ExpectedOutput::compare(const char* found, reference::Mismatch* mismatch) const {
  const int64_t count = element_count(tensor_);
  gpu_.run("compare_within", gpu_.blocks_for(count),
           reference::ToleranceArguments{without_gaps(found), static_cast<reference::Type>(tensor_.dtype()),
                                         dtype_bytes(tensor_.dtype()), values_.data(), spreads_.data<double>(), count,
                                         tolerance_.rtol, tolerance_.atol, is_adopted(), !is_strict_, mismatch});
}

double ExpectedOutput::element(const char* elements, v1::DataType type, int64_t index) const {
  std::array<char, 8> bytes{};
  gpu_.download(bytes.data(), elements + index * dtype_bytes(type), dtype_bytes(type));
  const double value = spec::load_element(type, bytes.data());
  return std::isnan(value) ? NAN : value;
}

std::string ExpectedOutput::name_of(int64_t index) const {
  std::vector<int64_t> place(tensor_.shape_size());
  for (int axis = tensor_.shape_size() - 1; axis >= 0; index /= tensor_.shape(axis--))
    place[axis] = index % tensor_.shape(axis);
  return fmt::format("{}[{}]", tensor_.name(), fmt::join(place, ","));
}

// An integer's poison is -1, which may as well be a result.
bool ExpectedOutput::is_left_unwritten(const reference::Mismatch& mismatch) const {
  return mismatch.wrong > 0 && mismatch.unwritten == mismatch.wrong &&
         buffer_.access() == v1::Kernel::Buffer::ACCESS_OUT && !is_integer(tensor_.dtype());
}

std::string ExpectedOutput::fault_in(const char* found, const reference::Mismatch& mismatch) const {
  const int64_t count = element_count(tensor_);
  if (!is_strict_ && static_cast<double>(mismatch.wrong) <= kGrossShare * static_cast<double>(count)) return "";
  if (mismatch.wrong == 0) {
    if (!buffer_.has_total_tolerance() || mismatch.total <= buffer_.total_tolerance()) return "";
    return fmt::format("the differences in {} add up to {:.6g}, and may be {:g}", tensor_.name(), mismatch.total,
                       buffer_.total_tolerance());
  }
  if (mismatch.unwritten == mismatch.wrong && buffer_.access() != v1::Kernel::Buffer::ACCESS_INOUT) {
    return fmt::format("it left {} of the {} elements of {} unwritten, from {} on", mismatch.wrong, count,
                       tensor_.name(), name_of(static_cast<int64_t>(~mismatch.inverse_first)));
  }
  const auto worst = static_cast<int64_t>(~mismatch.worst & ((reference::Word{1} << reference::kIndexBits) - 1));
  const double is = element(without_gaps(found), tensor_.dtype(), worst),
               should_be = element(values_.data(), expected_type(), worst);
  std::string fault = fmt::format("{} of {} elements are wrong. The worst, {}, is {:.9g} and should be {:.9g}",
                                  mismatch.wrong, count, name_of(worst), is, should_be);
  if (!std::isfinite(is - should_be)) return fault;
  const double spread = buffer_.has_expression() ? element(spreads_.data(), v1::DATA_TYPE_F64, worst) : 0;
  return fault + fmt::format(": off by {:.3g}, where {:.3g} is allowed (rtol {:g}, atol {:.3g})",
                             std::abs(is - should_be), spread + tolerance_.atol + tolerance_.rtol * std::abs(should_be),
                             tolerance_.rtol, tolerance_.atol);
}

}  // namespace warptune::tuner
