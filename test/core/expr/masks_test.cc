#include "core/expr/masks.h"

#include <array>

#include "core/expr/expr.h"
#include "core/expr/integer_program.h"
#include "test/core/expr/testing.h"

namespace warptune::expr {
namespace {

const std::vector<std::string> kBoxCoordinates = {"i", "j"};

void spell_greatest(v1::Expr& expr) {
  if (expr.name().ends_with(kGreatestMark)) expr.set_name("last_" + expr.name().substr(0, 1));
  if (!expr.has_call()) return;
  for (v1::Expr& argument : *expr.mutable_call()->mutable_arguments()) spell_greatest(argument);
}

std::string use_of_x(const std::string& text) {
  std::optional<v1::Expr> condition =
      condition_of_use(parse(text), kBoxCoordinates, [](const v1::Expr& leaf) { return leaf.name() == "x"; });
  if (!condition) return "always";
  spell_greatest(*condition);
  return format(*condition);
}

TEST(Masks, TheUsualOnesAreFound) {
  EXPECT_EQ(use_of_x("where(j <= i, 2 * x, -inf) + y"), "j <= last_i");
  EXPECT_EQ(use_of_x("where(j > i + 3, 0, x)"), "j <= last_i + 3");
  EXPECT_EQ(use_of_x("where(abs(i - j) < 9, x, 0)"), "relu(max(i - last_j, -(last_i - j))) < 9");
  EXPECT_EQ(use_of_x("where(i // 8 == j // 8, x, 0)"), "i // 8 <= last_j // 8 and last_i // 8 >= j // 8");
  EXPECT_EQ(use_of_x("where(j <= i and y > 0, x, 0)"), "j <= last_i");
}

TEST(Masks, WhatTheCoordinatesDoNotSettleIsAlwaysUsed) {
  for (const char* text : {"x", "where(j <= i, x, 0) + x", "where(x > i, 1, 0)", "where(j <= k, x, 0)",
                           "where(j <= i or y > 0, x, 0)", "where(j <= 0.5 * i, x, 0)", "where(j % 2 == 0, x, 0)",
                           "(j <= i) * x", "where(i * 4611686018427387904 < j, x, 0)"}) {
    EXPECT_EQ(use_of_x(text), "always") << text;
  }
}

std::string draw_index(int depth) {
  if (depth == 0) return draw_from<std::string>({"i", "j", "i", "j", "k", "0", "2", "(-3)", "7"});
  const std::string x = draw_index(depth - 1), y = draw_index(static_cast<int>(draw(0, depth)));
  return draw_from<std::string>({"(" + x + draw_from<std::string>({"+", "-", "-", "*"}) + y + ")",
                                 "(" + y + draw_from<std::string>({"-", "*"}) + x + ")",
                                 "(" + x + draw_from<std::string>({"// 3", "// -2", "% 4", "* -2"}) + ")",
                                 draw_from<std::string>({"abs(", "-(", "relu("}) + x + ")",
                                 draw_from<std::string>({"min(", "max(", "clamp(j,"}) + x + "," + y + ")"});
}

std::string draw_condition(int depth) {
  if (depth > 0 && draw(0, 2) == 0) {
    return draw_from<std::string>({"(", "(not "}) + draw_condition(depth - 1) +
           draw_from<std::string>({" and ", " or "}) + draw_condition(depth - 1) + ")";
  }
  return draw_index(static_cast<int>(draw(0, 4))) + draw_from<std::string>({"<", "<=", ">", ">=", "==", "!="}) +
         draw_index(static_cast<int>(draw(0, 2)));
}

std::string draw_selection(int depth) {
  if (depth == 0) return draw_from<std::string>({"x", "1"});
  return "where(" + draw_condition(2) + "," + draw_selection(depth - 1) + "," +
         draw_selection(static_cast<int>(draw(0, depth))) + ")";
}

TEST(Masks, NoElementOfABoxThatIsRuledOutDependsOnTheInput) {
  const std::vector<std::string> of_element = {"i", "j", "k", "x"}, of_box = {"i", "j", "last_i", "last_j"};
  int ruled_out = 0;
  check_property(6000, [&] {
    const std::string text = draw_selection(static_cast<int>(draw(1, 3))), use = use_of_x(text);
    if (use == "always") return;
    const IntegerProgram value(text, of_element), may_use(use, of_box);
    const int64_t top = draw(0, 9), left = draw(0, 9), bottom = top + draw(0, 4), right = left + draw(0, 4);
    if (may_use.evaluate(std::array{top, left, bottom, right}) != 0) return;
    ++ruled_out;
    for (int64_t i = top; i <= bottom; ++i) {
      for (int64_t j = left; j <= right; ++j) {
        const int64_t k = draw(0, 12);
        RC_ASSERT(value.evaluate(std::array<int64_t, 4>{i, j, k, 5}) ==
                  value.evaluate(std::array<int64_t, 4>{i, j, k, 6}));
      }
    }
  });
  EXPECT_GT(ruled_out, 300);
}

}  // namespace
}  // namespace warptune::expr
