// out[i,j,...] = expr.
#include "core/base/fail.h"
#include "core/problem/layout.h"
#include "core/problem/operation.h"
#include "core/problem/problem.h"
#include "core/problem/words.h"

namespace warptune {
namespace {

std::vector<int64_t> elementwise_shape(const v1::Problem& problem) {
  return {problem.elementwise().shape().begin(), problem.elementwise().shape().end()};
}

std::vector<LayoutWord> read_elementwise(const Fields& fields, v1::Problem& problem) {
  for (const char* key : {"shape", "expr"}) {
    if (fields.find(key)) continue;
    fail(Code::kInvalidArgument, "{} is missing; write, for example, elementwise shape=64x128 dtype=f32 expr=x+y", key);
  }
  auto& shape = *problem.mutable_elementwise()->mutable_shape();
  for (const std::string& extent : split_list(fields.find("shape").value_or(""), "xX"))
    shape.Add(parse_count(extent, "an extent in shape (such as 64x128)", kMaxTensorBytes));
  if (shape.empty() || shape.size() > kMaxAxes)
    fail(Code::kInvalidArgument, "shape has {} axes; give it 1 to {}", shape.size(), kMaxAxes);
  add_operand(problem, "out", elementwise_shape(problem));
  return {};
}

std::vector<std::string> elementwise_coordinates(const v1::Problem& problem) {
  std::vector<std::string> names(problem.elementwise().shape_size());
  for (char letter = 'i'; std::string & name : names) name = letter++;
  return names;
}

SizePoint elementwise_size_point(const v1::Problem& problem) {
  SizePoint point{"elementwise"};
  for (const int64_t extent : problem.elementwise().shape()) point.position.push_back(log_size(extent));
  return point;
}

}  // namespace

const Operation& elementwise_operation() {
  static const Operation kElementwise = {
      .name = "elementwise",
      .kind = v1::Problem::kElementwise,
      .form = [](const v1::Problem&) { return Form::kElementwise; },
      .operands = {{OperandRole::kOutput}},
      .keys = {"shape"},
      .expression_key = "expr",
      .read = read_elementwise,
      .size_words =
          [](const v1::Problem& problem) { return std::vector{"shape=" + format_extents(elementwise_shape(problem))}; },
      .coordinates = elementwise_coordinates,
      .flops = [](const v1::Problem& problem) { return static_cast<double>(element_count(output_of(problem))); },
      .sizes = [](const v1::Problem& problem) { return NamedSizes{{"elements", element_count(output_of(problem))}}; },
      .has_fixed_sizes = false,
      .size_point = elementwise_size_point,
  };
  return kElementwise;
}

}  // namespace warptune
