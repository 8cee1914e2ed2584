#include "core/spec/formula.h"

#include "test/throws_error.h"

namespace warptune::spec {
namespace {

TEST(HostFormula, FollowsPython) {
  const Names names = {{"x", {int64_t{7}}}, {"type", {"half"}}};
  for (const auto& [text, wanted] : std::initializer_list<std::pair<const char*, const char*>>{
           {"-x // 2", "-4"},
           {"-x % 3", "2"},
           {"x / 2", "3.5"},
           {"4 / 2", "2.0"},
           {"-2 ** 2", "-4"},
           {"2 ** 3 ** 2", "512"},
           {"2 ** -1", "0.5"},
           {"1 < x <= 7", "1"},
           {"9 > x > 8", "0"},
           {"0 or x", "7"},
           {"not x == 7", "0"},
           {"x == 7 or 1 / 0", "1"},
           {"1 if x % 2 else 1 / 0", "1"},
           {"type == 'half' and x not in (1, 2)", "1"},
           {"1 << x | 1", "129"},
           {"1_000 + 0x10 + 1e-1", "1016.1"},
           {"ceil_div(x, 2) + round_up(x, 4)", "12"},
           {"[1, 2] + list(range(32, 97, 32))", "[1, 2, 32, 64, 96]"},
           {"[2**x for x in range(4) if x != 1][-1] + x", "15"},
           {"max(i for i in [3, x]) + min(4, 2)", "9"},
           {"(x,)", "[7]"},
           {"math.ceil(x / 2)", "4"},
           {"1 | 6 ^ 3 & 2 << 1 - 1", "5"},
           {"[[i for i in (1, 2)]]", "[[1, 2]]"},
           {"[in in [1] for in in [1, 2]]", "[1, 0]"},
           {"[True, false]", "[1, 0]"}}) {
    EXPECT_EQ(HostFormula(text)(names).text(), wanted) << text;
  }
}

TEST(HostFormula, NamesItsMistakes) {
  for (const auto& [text, words] :
       std::initializer_list<std::pair<std::string, const char*>>{{"", "ends too soon"},
                                                                  {"(1", "add ',' or ')'"},
                                                                  {"1 && 2", "as in Python"},
                                                                  {"1 // 0", "divides by zero"},
                                                                  {"2 ** 63", "exceeds 64 bits"},
                                                                  {"0xFFFFFFFFFFFFFFFF", "does not fit in 64 bits"},
                                                                  {"0x", "not a number"},
                                                                  {"and(1, 2)", "unknown function"},
                                                                  {"__import__('os')", "unknown function"},
                                                                  {"blok", "did you mean 'block'"},
                                                                  {"range(10 ** 12)", "more than"},
                                                                  {"[range(9999) for i in range(9999)]", "too long"},
                                                                  {"[1][1]", "no item 1"},
                                                                  {std::string(500, '('), "too deeply"},
                                                                  {"'a' + 1", "not a number"},
                                                                  {"3 / 2", "not a whole number"}}) {
    EXPECT_THAT([&text = text] { return HostFormula(text).integer({{"block", {}}}); },
                test::throws_error(Code::kInvalidArgument, words))
        << text;
  }
  EXPECT_THAT([] { HostFormula("1 or [i + j for i in []]").check_names({}); },
              test::throws_error(Code::kInvalidArgument, "name 'j'"));
}

TEST(HostFormula, PutsACaretUnderAMistakeOfSyntax) {
  EXPECT_THAT([] { return HostFormula("'é' == x y"); },
              test::throws_error(Code::kInvalidArgument, "  'é' == x y\n           ^"));
}

}  // namespace
}  // namespace warptune::spec
