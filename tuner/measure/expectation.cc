#include "tuner/measure/expectation.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "kernels/problem/dtype.h"
#include "kernels/problem/problem.h"
#include "kernels/spec/definition.h"
#include "kernels/spec/elements.h"

namespace warptune::tuner {
namespace {

/// A few units in the last place of the narrow types, and room for another order of summation in the wide ones.
double default_rtol(v1::DataType type) {
  switch (type) {
    case v1::DATA_TYPE_F64:
      return 1e-10;
    case v1::DATA_TYPE_F32:
      return 1e-4;
    case v1::DATA_TYPE_F16:
      return 4e-3;
    case v1::DATA_TYPE_BF16:
      return 2e-2;
    case v1::DATA_TYPE_E4M3:
      return 0.125;
    case v1::DATA_TYPE_E5M2:
      return 0.25;
    default:
      return 0;
  }
}

}  // namespace

int64_t Expectation::bytes_for(const v1::Problem& problem, int tensor) {
  if (!problem.custom().definition().buffers(tensor).has_expression()) return span_bytes(problem.tensors(tensor));
  return Reference::bytes_for(spec::expression_problem(problem, tensor), 1, false) +
         16 * element_count(problem.tensors(tensor));
}

Expectation::Expectation(Workshop& workshop, const v1::Problem& problem, int tensor, const CustomTensors& tensors)
    : workshop_(workshop),
      index_(tensor),
      tensor_(problem.tensors(tensor)),
      buffer_(problem.custom().definition().buffers(tensor)) {
  if (buffer_.has_expression()) {
    evaluate(problem, tensors);
  } else {
    values_ = DeviceBuffer(span_bytes(tensor_));
    if (buffer_.has_expected()) tensors.load(tensor, buffer_.expected(), values_.data());
  }
  if (!is_adopted()) choose_tolerance();
}

void Expectation::evaluate(const v1::Problem& problem, const CustomTensors& tensors) {
  const v1::Problem elementwise = spec::expression_problem(problem, index_);
  std::vector<void*> operands;
  for (const v1::Tensor& operand : elementwise.tensors())
    operands.push_back(tensors.original_at(operands.empty() ? index_ : std::stoi(operand.name().substr(1))));
  std::tie(values_, spreads_) =
      Reference(workshop_, elementwise, false).intervals_for(operands, reference::Pattern::kNormal);
}

void Expectation::adopt(const char* elements) {
  workshop_.copy(values_.data(), elements, values_.bytes());
  choose_tolerance();
}

// A sum that cancels is off by a share of its terms, not of itself. The typical element stands in for those.
void Expectation::choose_tolerance() {
  tolerance_ = {buffer_.has_rtol() ? buffer_.rtol() : default_rtol(tensor_.dtype()), buffer_.atol()};
  if (buffer_.has_atol() || tolerance_.rtol == 0) return;
  constexpr int64_t kRuns = 61, kRunLength = 256;
  const int64_t count = element_count(tensor_), size = dtype_bytes(expected_type()),
                length = std::min(count, kRunLength);
  std::vector<double> magnitudes;
  std::string run(length * size, '\0');
  for (int64_t n = 0; n < kRuns && count > 0; ++n) {
    workshop_.download(run.data(), values_.data() + (count - length) * n / (kRuns - 1) * size, run.size());
    for (size_t at = 0; at < run.size(); at += size) {
      if (const double value = spec::load_element(expected_type(), &run[at]); std::isnormal(value))
        magnitudes.push_back(std::abs(value));
    }
  }
  std::ranges::sort(magnitudes);
  // Below the median, since half of a masked tensor may hold a huge constant.
  if (!magnitudes.empty()) tolerance_.atol = 2 * tolerance_.rtol * magnitudes[magnitudes.size() / 4];
}

void Expectation::compare(const char* found, reference::Mismatch* mismatch) const {
  const int64_t count = element_count(tensor_);
  workshop_.run("compare_within", workshop_.blocks_for(count),
                reference::ToleranceArguments{found, static_cast<reference::Type>(tensor_.dtype()),
                                              dtype_bytes(tensor_.dtype()), values_.data(), spreads_.data<double>(),
                                              count, tolerance_.rtol, tolerance_.atol, mismatch});
}

double Expectation::element(const char* elements, v1::DataType type, int64_t index) const {
  std::array<char, 8> bytes{};
  workshop_.download(bytes.data(), elements + index * dtype_bytes(type), dtype_bytes(type));
  const double value = spec::load_element(type, bytes.data());
  return std::isnan(value) ? NAN : value;
}

std::string Expectation::fault_in(const char* found, const reference::Mismatch& mismatch) const {
  const std::string& name = tensor_.name();
  if (mismatch.wrong == 0) {
    if (!buffer_.has_total_tolerance() || mismatch.total <= buffer_.total_tolerance()) return "";
    return fmt::format("the differences in {} add up to {:.6g}, and may be {:g}", name, mismatch.total,
                       buffer_.total_tolerance());
  }
  const auto first = static_cast<int64_t>(~mismatch.inverse_first);
  std::vector<int64_t> place(tensor_.shape_size());
  for (int64_t axis = std::ssize(place) - 1, rest = first; axis >= 0; rest /= tensor_.shape(static_cast<int>(axis--)))
    place[axis] = rest % tensor_.shape(static_cast<int>(axis));
  const std::string at = fmt::format("{}[{}]", name, fmt::join(place, ","));
  if (mismatch.unwritten == mismatch.wrong && buffer_.access() != v1::Kernel::Buffer::ACCESS_INOUT)
    return fmt::format("it left {} of the {} elements of {} unwritten, from {} on", mismatch.wrong,
                       element_count(tensor_), name, at);
  return fmt::format("{} of {} elements are wrong: {} is {:.9g} and should be {:.9g} (rtol {:g}, atol {:.3g})",
                     mismatch.wrong, element_count(tensor_), at, element(found, tensor_.dtype(), first),
                     element(values_.data(), expected_type(), first), tolerance_.rtol, tolerance_.atol);
}

}  // namespace warptune::tuner
