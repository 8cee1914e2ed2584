#include "core/problem/sweep.h"

#include <gmock/gmock.h>

#include "core/problem/problem.h"
#include "core/problem/problem_file.h"
#include "test/throws_error.h"

namespace warptune {
namespace {

std::vector<int64_t> swept_m(const std::string& sweep) {
  std::vector<int64_t> values;
  for (const v1::Problem& problem : expand_sweep("gemm n=8 k=8 dtype=f16 m=" + sweep)) {
    values.push_back(problem.gemm().m());
  }
  return values;
}

std::vector<std::string> lines_with_labels(const std::vector<v1::Problem>& problems) {
  std::vector<std::string> lines;
  for (const v1::Problem& problem : problems) lines.push_back(labelled_line(problem, true));
  return lines;
}

TEST(Sweep, ListsStepsAndFactors) {
  EXPECT_THAT(swept_m("7"), testing::ElementsAre(7));
  EXPECT_THAT(swept_m("1,16,128"), testing::ElementsAre(1, 16, 128));
  EXPECT_THAT(swept_m("0..2"), testing::ElementsAre(0, 1, 2));
  EXPECT_THAT(swept_m("128..400:128"), testing::ElementsAre(128, 256, 384));
  EXPECT_THAT(swept_m("3..24:*2"), testing::ElementsAre(3, 6, 12, 24));
  EXPECT_THAT(swept_m("4,1..8:*2,5..5"), testing::ElementsAre(4, 1, 2, 8, 5));
  EXPECT_THAT(swept_m("2..9:9223372036854775807,3..9:*9223372036854775807"), testing::ElementsAre(2, 3));
}

TEST(Sweep, TheLastKeyVariesFastestAndEachProblemKeepsTheLabels) {
  EXPECT_THAT(lines_with_labels(expand_sweep("gemm name=1,2 M=1,2,1 n=8 k=8 dtype=f16,bf16 count=3")),
              testing::ElementsAre("gemm name=\"1,2\" m=1 n=8 k=8 dtype=f16 count=3",
                                   "gemm name=\"1,2\" m=1 n=8 k=8 dtype=bf16 count=3",
                                   "gemm name=\"1,2\" m=2 n=8 k=8 dtype=f16 count=3",
                                   "gemm name=\"1,2\" m=2 n=8 k=8 dtype=bf16 count=3"));
  EXPECT_EQ(expand_sweep("conv n=1,2 c=8 k=8 size=7x7,9x9 filter=3 pass=fprop,dgrad,wgrad dtype=f16").size(), 12U);
}

TEST(Sweep, LeavesOtherCommasAlone) {
  for (const char* line : {"contract spec=ik,kj->ij extents=i:2,j:3,k:4 dtype=f16",
                           "elementwise shape=4x4 dtype=f16 expr=2*clamp(y[j,i],low,high) scalars=low,high",
                           "gemm m=2 n=2 k=2 dtype=f16 epilogue=2*max(acc,0) # m=1,2"}) {
    const std::vector<v1::Problem> problems = expand_sweep(line);
    ASSERT_EQ(problems.size(), 1U);
    EXPECT_EQ(problems[0].text(), parse_problem(line).text());
  }
}

TEST(Sweep, MistakesAreNamed) {
  for (const auto& [sweep, cause] : std::vector<std::pair<std::string, std::string>>{
           {"'1,2'", "not a whole number"},
           {"8..1", "runs backwards"},
           {"1..8:0", "never gets"},
           {"1..8:*1", "never gets"},
           {"0..8:*2", "never gets"},
           {"1..", "the end of m=1.."},
           {"1..8:x2", "the step of"},
           {"1, 2", "no value beside it"},
           {"4,096", "thousands separator"},
           {"1,3000000000", "at m=3000000000 of the sweep: m is too large"},
           {"1..9223372036854775807", "more than 65536"},
           {"1..300 batch=1..300", "more than 65536"},
       }) {
    EXPECT_THAT([&sweep = sweep] { swept_m(sweep); }, test::throws_error(Code::kInvalidArgument, cause)) << sweep;
  }
  EXPECT_THAT([] { expand_sweep("conv n=1 c=8 k=8 size=56,56 filter=3 dtype=f16"); },
              test::throws_error(Code::kInvalidArgument, "size=56x56"));
}

TEST(Sweep, ACommaThatMayGroupThousandsIsRefused) {
  const auto ambiguous = test::throws_error(Code::kInvalidArgument, "is ambiguous");
  for (const std::string value : {"14,336", "1,536", "32,768", "16,384", "128,256", "16,777,216", "100,200",
                                  "1..16,384", "1,536..2560:512", "768,1,536", "14,336,28,672"}) {
    EXPECT_THAT([&] { sweep_size("gemm n=" + value); }, ambiguous) << value;
    EXPECT_GT(sweep_size("gemm n=sweep:" + value), 1U);
  }
  EXPECT_THAT([] { sweep_size("custom kernel=k rows=14,336"); },
              test::throws_error(Code::kInvalidArgument, "write 14336 for one number, or rows=sweep:14,336"));
  EXPECT_THAT([] { sweep_size("elementwise shape=8192x14,336"); }, ambiguous);
  EXPECT_THAT([] { expand_numbers("8,192", "--tokens"); }, ambiguous);
  EXPECT_THAT(expand_numbers("sweep:8,192", "--tokens"), testing::ElementsAre(8, 192));
}

TEST(Sweep, UsualListsNeedNoMark) {
  for (const std::string value : {"1,16,128", "64,128", "128,256", "128,256,512", "512,256,128", "1,512", "100,200,300",
                                  "128,256,384", "1,24,100", "768,3072", "3,5", "1,128..512:128"})
    EXPECT_GT(sweep_size("gemm m=" + value), 1U) << value;
  EXPECT_EQ(sweep_size("conv size=112x112,224x224 filter=1,3,5 pad=0..1 stride=1x1,2x2"), 24U);
}

TEST(Sweep, ACommaThatMayJoinAxesIsRefused) {
  for (const char* line :
       {"conv pad=1,0 size=8x8", "conv size=8x8x8 filter=1,3,5", "conv size=161,70", "elementwise shape=4096,8192"})
    EXPECT_THAT([&] { sweep_size(line); }, test::throws_error(Code::kInvalidArgument, "on each axis")) << line;
  EXPECT_EQ(sweep_size("conv size=8x8 pad=sweep:1,0"), 2U);
  EXPECT_EQ(sweep_size("conv size=800 pad=1,0"), 2U);
  EXPECT_EQ(sweep_size("elementwise shape=4096,8192,12288,16384"), 4U);
}

TEST(Counts, AddUpWhereAFileRepeatsAProblem) {
  const std::string file =
      "gemm m=1,2 n=8 k=8 dtype=f16 count=5\n"
      "gemm m=2..4 n=8 k=8 dtype=half name='a \"b\"'\n"
      "gemm m=3 n=8 k=8 dtype=f16 name=c\n"
      "gemm m=4 n=8 k=8 dtype=f16 count=9223372036854775807\n";
  const std::vector<std::string> expected = {"gemm m=1 n=8 k=8 dtype=f16 count=5",
                                             R"(gemm name="a \"b\"" m=2 n=8 k=8 dtype=f16 count=6)",
                                             R"(gemm name="a \"b\"" m=3 n=8 k=8 dtype=f16)",
                                             R"(gemm name="a \"b\"" m=4 n=8 k=8 dtype=f16 count=9223372036854775807)"};
  EXPECT_EQ(lines_with_labels(parse_problem_file(file, "f")), expected);
  EXPECT_THAT(lines_with_labels(parse_problem_file(expected[1], "f")), testing::ElementsAre(expected[1]));
}

TEST(Counts, SurviveARequest) {
  v1::Problem request = parse_problem("gemm m=1 n=8 k=8 dtype=f16 count=5");
  EXPECT_EQ(request.text(), "gemm m=1 n=8 k=8 dtype=f16");
  EXPECT_EQ(normalize(request).count(), 5);
  request.set_count(-1);
  EXPECT_THAT([&] { normalize(request); }, test::throws_error(Code::kInvalidArgument, "count is negative"));
  request = parse_problem("custom kernel=k n=7");
  request.set_count(-1);
  EXPECT_THAT([&] { normalize(request); }, test::throws_error(Code::kInvalidArgument, "count is negative"));
}

}  // namespace
}  // namespace warptune
