#include "core/problem/exactness.h"

#include <gmock/gmock.h>

#include "core/problem/problem.h"
#include "test/core/expr/testing.h"

namespace warptune {
namespace {

std::string verdict_on(const std::string& line) {
  const v1::Problem problem = parse_problem(line);
  return refusal_of([&] { check_exact(problem); });
}

TEST(Exactness, ASumOfI8ProductsMustFit32Bits) {
  // Each pair has at most 131,071 terms, and then at least 131,072.
  const std::pair<std::string, std::string> pairs[] = {
      {"gemm m=16 n=16 k=131071 d.dtype=i64", "gemm m=16 n=16 k=131072 d.dtype=i64"},
      {"gemm m=200000 n=200000 k=8 d.dtype=f32", "gemm m=1 n=1 k=140000 d.dtype=f32"},
      {"gemm m=8 n=8 k=8 hidden=131071 d.dtype=i32", "gemm m=8 n=8 k=8 hidden=131072 d.dtype=i32"},
      {"conv n=1 c=16384 k=8 groups=2 size=9x9 filter=3 y.dtype=i32",
       "conv n=1 c=16384 k=8 size=9x9 filter=3 y.dtype=i32"},
      {"conv pass=dgrad n=1 c=16384 k=8 size=9x9 filter=3 x.dtype=i32",
       "conv pass=dgrad n=1 c=8 k=16384 size=9x9 filter=3 x.dtype=i32"},
      {"conv pass=wgrad n=32 c=8 k=8 size=64x64 filter=3 w.dtype=i32",
       "conv pass=wgrad n=32 c=8 k=8 size=64x64 filter=3 pad=1 w.dtype=i32"},
      {"contract spec=ipq,jp->ijq extents=i:4,j:4,p:512,q:256 d.dtype=i32",
       "contract spec=ipq,jp->ij extents=i:4,j:4,p:512,q:256 d.dtype=i32"}};
  for (const auto& [fits, overflows] : pairs) {
    EXPECT_EQ(verdict_on(fits + " dtype=i8"), "(accepted)") << fits;
    EXPECT_THAT(verdict_on(overflows + " dtype=i8"), testing::HasSubstr("at most 131071 terms")) << overflows;
  }
  EXPECT_EQ(verdict_on("gemm m=16 n=16 k=140000 dtype=f16"), "(accepted)");
}

TEST(Exactness, APowerOfIntegersDoesNotReachAnIntegerThroughFloats) {
  EXPECT_THAT(verdict_on("elementwise shape=4 dtype=i64 expr=1+x**y"), testing::HasSubstr("x[i] ** y[i] would be"));
  for (const std::string words : {"dtype=i64 expr=x**3", "dtype=i64 expr=(1.0*x)**y", "dtype=f32 expr=2**i"})
    EXPECT_EQ(verdict_on("elementwise shape=4 " + words), "(accepted)") << words;
}

TEST(Exactness, AWideIntegerIsNotDividedByARoundedPower) {
  const auto verdict = [](const std::string& dtype, const std::string& text) {
    return verdict_on("elementwise shape=8 dtype=f16 x.dtype=" + dtype + " expr=" + text);
  };
  EXPECT_THAT(verdict("i32", "x//16**i%16"), testing::HasSubstr("16 ** i would be"));
  EXPECT_THAT(verdict("i64", "(x**i+1)%10"), testing::HasSubstr("x[i] ** i would be"));
  EXPECT_EQ(verdict("i8", "x//16**i%16"), "(accepted)");
  for (const std::string text : {"x//16.0**i", "x%16*2**i", "x//16**2"}) EXPECT_EQ(verdict("i32", text), "(accepted)");
}

TEST(Exactness, LiteralsAndCoordinatesDoNotOverflow) {
  const std::pair<std::string, std::string> pairs[] = {
      {"elementwise shape=4 expr=x/2**62", "elementwise shape=4 expr=x/2**64"},
      {"elementwise shape=4 expr=x*10.0**20", "elementwise shape=4 expr=exp(x*10**20)"},
      {"elementwise shape=6209 expr=x*i**5", "elementwise shape=6210 expr=x*i**5"},
      {"gemm m=8 n=8 k=8 hidden=9000 epilogue=acc/j**5", "gemm m=8 n=8 k=8 hidden=9000 activation=acc/j**5"}};
  for (const auto& [fits, overflows] : pairs) {
    EXPECT_EQ(verdict_on(fits + " dtype=f16"), "(accepted)") << fits;
    EXPECT_THAT(verdict_on(overflows + " dtype=f16"), testing::HasSubstr("can overflow a 64-bit")) << overflows;
  }
  EXPECT_EQ(verdict_on("elementwise shape=4 dtype=i64 expr=x*x+i"), "(accepted)");
}

}  // namespace
}  // namespace warptune
