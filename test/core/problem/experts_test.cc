#include "core/problem/experts/experts.h"

#include <gmock/gmock.h>

#include <numeric>

#include "core/problem/problem.h"
#include "test/throws_error.h"

namespace warptune {
namespace {

TEST(Experts, ReadBackFromTheirLinesAndFromTheirTypedFields) {
  for (const std::string line :
       {"grouped m=9 n=20 k=130 experts=3 gather=5 biases=1 scaled=1 dtype=bf16 b=col",
        "grouped m=9 n=20 k=130 experts=3 along=k dtype=f16 a=col",
        "moe tokens=9 experts=3 top=2 hidden=130 inner=32 packed=u4 group=32 scales=f16 dtype=bf16 fused=1 "
        "activation=\"relu(gate) * up\""}) {
    v1::Problem problem = parse_problem(line);
    EXPECT_EQ(problem.text(), line);
    problem.clear_text();
    EXPECT_EQ(normalize(problem).text(), line);
  }
}

TEST(Experts, RefuseWhatDoesNotGoTogether) {
  const std::string grouped = "grouped m=9 n=20 k=16 dtype=f16 ",
                    moe = "moe tokens=9 hidden=16 inner=8 experts=3 dtype=f16 ";
  const std::pair<std::string, const char*> cases[] = {
      {grouped + "experts=1025", "give 1 to 1024"},
      {grouped + "experts=3 along=n", "write m or k"},
      {grouped + "experts=3 along=k biases=1", "does not go with biases="},
      {grouped + "experts=3 ends.dtype=f32", "i32 or i64"},
      {grouped + "experts=3 b.dtype=bf16", "f16, as a is"},
      {moe + "top=0", "must be above 0"},
      {moe + "top=2 epilogue=acc", "a moe has no epilogue"},
      {moe + "top=2 activation=silu(gate)", "both gate and up"}};
  for (const auto& each : cases)
    EXPECT_THAT([&] { parse_problem(each.first); }, test::throws_error(Code::kInvalidArgument, each.second));
}

TEST(Experts, AreTunedOnUnevenGroups) {
  const std::vector<int64_t> sizes = tuned_group_sizes(65536, 128);
  EXPECT_EQ(std::reduce(sizes.begin(), sizes.end()), 65536);
  EXPECT_GT(std::ranges::max(sizes), 5 * std::ranges::min(sizes));
}

TEST(Experts, OnlyThoseThatAreUsedCountAsTraffic) {
  const v1::Problem problem = parse_problem("moe tokens=1 experts=128 top=8 hidden=2048 inner=768 dtype=bf16");
  const double used = 8 * 3 * 2048 * 768 * 2;
  EXPECT_NEAR(bytes_with_used_experts(problem, 8), used, used / 1000);
}

}  // namespace
}  // namespace warptune
