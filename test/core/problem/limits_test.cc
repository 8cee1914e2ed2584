#include <fmt/core.h>

#include "core/base/json_limits.h"
#include "core/problem/problem.h"
#include "core/problem/problem_file.h"
#include "core/problem/sweep.h"
#include "core/problem/words.h"
#include "test/core/expr/testing.h"
#include "test/throws_error.h"

namespace warptune {
namespace {

auto refuses_with(const std::string& words) { return test::throws_error(Code::kInvalidArgument, words); }

TEST(Limits, OfALine) {
  std::string line = "gemm m=1 n=1 k=1 dtype=f16";
  line.resize(128 << 10, ' ');
  EXPECT_EQ(parse_problem(line).gemm().m(), 1);
  EXPECT_THAT([&] { parse_problem(line + " "); }, refuses_with("shorten it to 131072"));
}

// Each has a bad type, which would be named if any problem were read before the size is refused.
TEST(Limits, OfSweeps) {
  const std::string largest = "gemm m=1..256 n=1..256 k=1 dtype=none";
  EXPECT_EQ(sweep_size(largest), kMaxSweepSize);
  EXPECT_THAT([&] { expand_sweep(largest + " batch=1,2"); }, refuses_with("more than 65536 problems"));
  EXPECT_THAT([&] { expand_sweep(largest + " epilogue='acc" + std::string(1024, ' ') + "'"); },
              refuses_with("more than 64 MiB"));
  const std::string file = fmt::format("{0}\n{0}\n{0}\n{0}\n", largest);
  EXPECT_THAT([&] { parse_problem_file(file, "f"); }, refuses_with("f:1: at m=1 n=1"));
  EXPECT_THAT([&] { parse_problem_file(file + largest, "f"); }, refuses_with("f:5: the sweeps make more than 262144"));
}

TEST(Limits, OfJsonPassOverWhatIsQuoted) {
  const std::string deepest = std::string(64, '[') + R"("\"[{\\")" + std::string(64, ']');
  EXPECT_NO_THROW(check_json_limits(deepest + deepest));
  EXPECT_THAT([&] { check_json_limits(R"({"\\":)" + deepest); }, refuses_with("more than 64 levels"));
}

TEST(Properties, ASweepHasTheNumbersThatALoopGives) {
  check_property(500, [] {
    const int64_t first = draw(1, 100), last = first + draw(0, 1000), step = draw(2, 50);
    const bool multiplies = draw(0, 2) == 1;
    std::vector<int64_t> wanted;
    for (int64_t value = first; value <= last; value = multiplies ? value * step : value + step)
      wanted.push_back(value);
    const std::string sweep = fmt::format("{}..{}:{}{}", first, last, multiplies ? "*" : "", step);
    RC_ASSERT(expand_numbers(sweep, "m") == wanted);
    RC_ASSERT(sweep_size("gemm k=1,2,3 m=" + sweep) == 3 * wanted.size());
  });
}

TEST(Properties, AQuotedWordReadsBack) {
  check_property(2000, [] {
    const auto word = *rc::gen::container<std::string>(rc::gen::elementOf(std::string(" \t\"'\\#,=.a1")));
    RC_ASSERT(split_words(quoted_word(word) + " x") == (std::vector<std::string>{word, "x"}));
  });
}

}  // namespace
}  // namespace warptune
