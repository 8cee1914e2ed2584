#include "core/problem/filter.h"

#include <algorithm>
#include <optional>

#include "core/base/fail.h"
#include "core/base/spelling.h"
#include "core/problem/dtype.h"
#include "core/problem/gemm/packing.h"
#include "core/problem/operation.h"

namespace warptune {

ProblemFacts facts_of(const v1::Problem& problem) {
  const Operation& operation = operation_of(problem);
  ProblemFacts facts{.operation = std::string(operation.name), .sizes = operation.sizes(problem)};
  for (int index = 0; index < problem.tensors_size() && has_operand(problem, OperandRole::kOutput); ++index) {
    const OperandRole role = role_of(problem, index);
    if (role == OperandRole::kLeft || role == OperandRole::kRight || role == OperandRole::kOutput ||
        !has_accumulator(problem))
      facts.dtypes.push_back(problem.tensors(index).dtype());
  }
  if (is_packed(problem)) facts.dtypes[1] = packing_of(problem).codes();
  return facts;
}

ProblemFilter::ProblemFilter(std::string_view operation, std::string_view dtype, std::string_view sizes)
    : operation_(lower_case(operation)) {
  const std::vector<std::string> operations = operation_names();
  if (!operation_.empty() && std::ranges::count(operations, operation_) == 0) {
    fail(Code::kInvalidArgument, "unknown operation '{}'; {}", operation, suggest(operation_, operations));
  }
  if (!dtype.empty()) dtype_ = parse_dtype(dtype, NumberFormat::Use::kPacked);
  while (!sizes.empty()) {
    const std::string_view word = sizes.substr(0, sizes.find_first_of(", "));
    if (!word.empty()) ranges_.push_back(parse_range(word));
    sizes.remove_prefix(std::min(word.size() + 1, sizes.size()));
  }
}

ProblemFilter::Range ProblemFilter::parse_range(std::string_view word) {
  const size_t equals = word.find('=');
  const std::string_view bounds = equals == std::string_view::npos ? "" : word.substr(equals + 1);
  const size_t dots = bounds.find("..");
  const std::string_view low = bounds.substr(0, dots);
  const std::string_view high = dots == std::string_view::npos ? low : bounds.substr(dots + 2);
  const std::optional<int64_t> least = low.empty() ? 0 : parse_number<int64_t>(low);
  const std::optional<int64_t> most = high.empty() ? INT64_MAX : parse_number<int64_t>(high);
  if (equals == 0 || (low.empty() && high.empty()) || !least || !most || *least < 0 || *least > *most) {
    fail(Code::kInvalidArgument, "'{}' is not a range of sizes; give one such as m=16, m=1..128 or k=4096..", word);
  }
  return {std::string(word.substr(0, equals)), *least, *most};
}

bool ProblemFilter::allows(const ProblemFacts& facts) const {
  if (!operation_.empty() && operation_ != facts.operation) return false;
  if (dtype_ != v1::DATA_TYPE_UNSPECIFIED && std::ranges::count(facts.dtypes, dtype_) == 0) return false;
  return std::ranges::all_of(ranges_, [&](const Range& range) {
    return std::ranges::any_of(facts.sizes, [&](const auto& size) {
      return size.first == range.key && size.second >= range.least && size.second <= range.most;
    });
  });
}

bool ProblemFilter::allows_all() const {
  return operation_.empty() && dtype_ == v1::DATA_TYPE_UNSPECIFIED && ranges_.empty();
}

}  // namespace warptune
