#include "core/expr/integer_program.h"

#include <gmock/gmock.h>

#include <algorithm>

#include "core/expr/interval.h"
#include "test/core/expr/testing.h"

namespace warptune::expr {
namespace {

IntegerProgram program_of(const std::string& text) { return {text, std::vector<std::string>{"x", "y", "tile"}}; }

TEST(IntegerProgram, ComputesAsPythonDoes) {
  const std::vector<int64_t> values = {-7, 2, 128};
  for (const auto& [text, value] : std::vector<std::pair<std::string, int64_t>>{
           {"5", 5},
           {"tile", 128},
           {"x // y", -4},
           {"x % y", 1},
           {"-x // -y", -4},
           {"-x % -y", -1},
           {"x // 0 + x % 0 + ceil_div(x, 0)", 0},
           {"ceil_div(x, y)", -3},
           {"ceil_div(tile + 1, 64) * 1000 + round_up(tile + 1, 64)", 3192},
           {"x ** 3 + y ** 0", -342},
           {"x < y <= 2 < tile", 1},
           {"x > y or x >= y or x == y", 0},
           {"(x and y) + (0 or tile) + (not x) + (x != y)", 3},
           {"tile if x else y", 128},
           {"min(y, x, tile) * max(x, y) - abs(x)", -21},
           {"clamp(tile, x, y) + relu(x) + floor(y)", 4},
           {"2 ** 63 // -1", INT64_MIN},
           {"2 ** 63 % -1", 0},
       }) {
    EXPECT_EQ(program_of(text).evaluate(values), value) << text;
  }
}

TEST(IntegerProgram, RefusesUnknownNamesAndFloats) {
  for (const auto& [text, message] : std::vector<std::pair<std::string, std::string>>{
           {"tlie % 8", "did you mean 'tile'?"},
           {"x / 2", "write //"},
           {"x * 0.5", "only integers"},
           {"sqrt(x)", "unknown integer function"},
           {"2 ** x", "power is a float"},
           {"x[y]", "no tensors"},
       }) {
    EXPECT_THAT(refusal_of([&input = text] { program_of(input); }), testing::HasSubstr(message));
  }
}

TEST(Interval, HoldsEveryResult) {
  const std::vector<int64_t> edges = {INT64_MIN, INT32_MIN, -128, -7, -2, -1, 0, 1, 2, 7, 127, INT32_MAX, INT64_MAX};
  const std::vector<std::pair<Op, std::string>> operations = {{Op::kAdd, "x + y"},
                                                              {Op::kSubtract, "x - y"},
                                                              {Op::kMultiply, "x * y"},
                                                              {Op::kFloorDivide, "x // y"},
                                                              {Op::kModulo, "x % y"},
                                                              {Op::kNegate, "-x"},
                                                              {Op::kPower, "x ** "},
                                                              {Op::kMin, "min(x, y)"},
                                                              {Op::kMax, "max(x, y)"},
                                                              {Op::kAbs, "abs(x)"},
                                                              {Op::kRelu, "relu(x)"},
                                                              {Op::kClamp, "clamp(x, y, tile)"},
                                                              {Op::kWhere, "where(x, y, tile)"}};
  check_property(5000, [&] {
    auto [op, text] = draw_from(operations);
    std::vector<Interval> ranges;
    std::vector<int64_t> values;
    for (int i = 0; i < 3; ++i) {
      const auto [low, high] = std::minmax({draw_from(edges), draw_from(edges)});
      ranges.push_back({low, high});
      values.push_back(std::clamp(draw_from(edges), low, high));
    }
    if (op == Op::kPower) {
      ranges[1].low = ranges[1].high = draw(0, 12);
      text += std::to_string(ranges[1].low);
    }
    const int64_t value = program_of(text).evaluate(values);
    RC_ASSERT(bound(op, ranges).low <= value);
    RC_ASSERT(value <= bound(op, ranges).high);
  });
}

}  // namespace
}  // namespace warptune::expr
