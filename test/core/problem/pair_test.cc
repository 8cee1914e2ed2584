#include <gmock/gmock.h>

#include "core/problem/problem.h"
#include "core/problem/subproblem.h"
#include "test/throws_error.h"

namespace warptune {
namespace {

/// "tensor+bytes" for each tensor, and "-" for the intermediate.
std::string places_of(const Subproblem& part, const v1::Problem& whole) {
  std::string text;
  for (const Subproblem::Place& place : part.places) {
    text += place.tensor ? whole.tensors(*place.tensor).name() : "-";
    text += place.byte_offset == 0 ? " " : "+" + std::to_string(place.byte_offset) + " ";
  }
  return text;
}

TEST(Pair, ReadsBackFromItsLineAndFromItsTypedFields) {
  for (
      const std::string line :
      {R"x(gemm m=8 n=6 k=4 hidden=2 dtype=f16 b2=col activation="relu(acc + low)" epilogue="acc * alpha" scalars=low)x",
       R"x(gemm batch=2 m=8 n=6 k=4 dtype=e4m3 d.dtype=f16 b=col b2=col epilogue="silu(acc) * acc2 * s[]")x"}) {
    v1::Problem problem = parse_problem(line);
    EXPECT_EQ(problem.text(), line);
    problem.clear_text();
    EXPECT_EQ(normalize(problem).text(), line);
  }
}

TEST(Pair, CountsTheWorkOfBothProducts) {
  EXPECT_EQ(flops_of(parse_problem("gemm m=8 n=6 k=4 hidden=3 dtype=f16")), 2 * 8 * 3 * (4 + 6));
  EXPECT_EQ(flops_of(parse_problem("gemm m=8 n=6 k=4 dtype=f16 epilogue=acc*acc2")), 4 * 8 * 6 * 4);
  EXPECT_EQ(flops_of(parse_problem("conv n=2 c=4 hidden=3 k=6 size=7 filter=3 dtype=f16")), 2 * 10 * 3 * (12 + 6));
}

TEST(Pair, RefusesWhatDoesNotGoTogether) {
  const std::pair<const char*, const char*> cases[] = {
      {"activation=relu(acc)", "add hidden="},
      {"b2=col", "b2 belongs to a second product"},
      {"hidden=2 epilogue=acc2", "in a gemm without hidden="},
      {"epilogue=acc2[j]", "acc2 is the product of a and b2"},
      {"hidden=2 b2.dtype=f32", "b is f16 and b2 is f32"},
      {"hidden=2 activation=acc+bias[j] epilogue=acc+bias[j]", "bias has shape [6] here and [2] before"},
      {"hidden=6 activation=acc+c epilogue=acc+c inplace=c", "the activation cannot read it"}};
  for (const auto& each : cases) {
    EXPECT_THAT([&] { parse_problem(std::string("gemm m=8 n=6 k=4 dtype=f16 ") + each.first); },
                test::throws_error(Code::kInvalidArgument, each.second));
  }
}

TEST(Joined, ReadsBackFromItsLineAndFromItsTypedFields) {
  const std::string line = R"x(gemm m=8 n=9 k=4 parts=2x3x4 dtype=f16 b=col b3=col epilogue="acc + bias[j]")x";
  v1::Problem problem = parse_problem(line);
  EXPECT_EQ(problem.text(), line);
  EXPECT_THAT(problem.tensors(tensor_index(problem, "b3")).shape(), testing::ElementsAre(4, 4));
  EXPECT_EQ(flops_of(problem), 2 * 8 * 9 * 4);
  problem.clear_text();
  EXPECT_EQ(normalize(problem).text(), line);
}

TEST(Joined, LeavesTheNameOfAThirdPartFreeInOtherProblems) {
  EXPECT_EQ(parse_problem("gemm m=8 n=6 k=4 dtype=f16 epilogue=acc+b3[j] b3.dtype=f32").tensors(3).name(), "b3");
}

TEST(Joined, RefusesWhatDoesNotGoTogether) {
  const std::pair<const char*, const char*> cases[] = {{"parts=6", "two or three widths"},
                                                       {"parts=2x2", "add up to n=6"},
                                                       {"parts=6x0", "above 0"},
                                                       {"parts=1x1x2x2", "two or three widths"},
                                                       {"parts=3x3 b3=col", "give parts= three widths"},
                                                       {"parts=3x3 hidden=2", "does not go with hidden="},
                                                       {"parts=3x3 epilogue=acc2", "or acc2"},
                                                       {"parts=2x2x2 b3.dtype=f32", "b is f16 and b3 is f32"}};
  for (const auto& each : cases) {
    EXPECT_THAT([&] { parse_problem(std::string("gemm m=8 n=6 k=4 dtype=f16 ") + each.first); },
                test::throws_error(Code::kInvalidArgument, each.second));
  }
}

TEST(Subproblem, AChainIsTwoProductsThatMeetInAlignedRows) {
  const v1::Problem chain =
      parse_problem("gemm m=16 n=6 k=4 hidden=3 dtype=f16 b2=col activation=acc+u[j] epilogue=acc+v[i] workspace=1000");
  const Subproblem first = first_product_of(chain), second = second_product_of(chain);
  EXPECT_EQ(first.problem.text(), R"(gemm m=16 n=3 k=4 dtype=f16 d.strides=8x1 epilogue="acc + u[j]" workspace=744)");
  EXPECT_EQ(second.problem.text(),
            R"(gemm m=16 n=6 k=3 dtype=f16 b=col a.strides=8x1 epilogue="acc + v[i]" workspace=744)");
  EXPECT_EQ(places_of(first, chain), "a b - u ");
  EXPECT_EQ(places_of(second, chain), "- b2 d v ");
}

TEST(Subproblem, AConvolutionIsFollowedByA1x1) {
  const v1::Problem chain = parse_problem("conv n=2 c=4 hidden=8 k=6 size=9x7 filter=3 stride=2 groups=2 dtype=f16");
  EXPECT_THAT(first_product_of(chain).problem.text(),
              testing::StartsWith("conv n=2 c=4 k=8 size=9x7 filter=3x3 stride=2 groups=2 dtype=f16 workspace"));
  EXPECT_THAT(second_product_of(chain).problem.text(),
              testing::StartsWith("conv n=2 c=8 k=6 size=4x3 filter=1x1 dtype=f16 workspace"));
}

TEST(Subproblem, AGatedPairKeepsItsSecondSumsUnrounded) {
  const v1::Problem gated = parse_problem("gemm m=8 n=8 k=4 dtype=f16 b2=col epilogue=acc*acc2+c");
  const Subproblem first = first_product_of(gated), second = second_product_of(gated);
  EXPECT_THAT(first.problem.text(), testing::StartsWith("gemm m=8 n=8 k=4 dtype=f16 d.dtype=f32 b=col workspace"));
  EXPECT_EQ(places_of(first, gated), "a b2 - ");
  EXPECT_EQ(places_of(second, gated), "a b d - c ");
  EXPECT_EQ(form_of(second.problem), Form::kGemm);
}

TEST(Subproblem, ASliceKeepsTheWholesCoordinates) {
  const v1::Problem gemm = parse_problem("gemm m=8 n=8 k=4 dtype=f32 epilogue=acc+i+y+y[j,i]+bias[j]");
  const Subproblem rows = slice_of(gemm, 0, 3, 2);
  EXPECT_EQ(
      rows.problem.text(),
      R"(gemm m=2 n=8 k=4 dtype=f32 y_.strides=8x1 y_.offset=3 epilogue="acc + (i + 3) + y + y_[j,i] + bias[j]")");
  EXPECT_EQ(places_of(rows, gemm), "a+48 b d+96 y+96 y+12 bias ");

  const v1::Problem conv = parse_problem("conv n=4 c=2 k=2 size=4 filter=3 gather=9 scatter=9 dtype=f16");
  EXPECT_EQ(places_of(slice_of(conv, 0, 2, 2), conv), "x w y x_index+32 y_index+16 ");
  EXPECT_EQ(places_of(after_gathering(conv), conv), "- w y y_index ");
}

}  // namespace
}  // namespace warptune
