#include <gmock/gmock.h>

#include "core/problem/layout.h"
#include "core/problem/problem.h"
#include "test/throws_error.h"

namespace warptune {
namespace {

TEST(Contract, HasOneCanonicalLineThatReadsBack) {
  const std::string line = R"(contract spec="ik,kJ->Ji" extents=i:2,k:4,J:3 dtype=f16 epilogue="acc + bias[J] + i")";
  v1::Problem problem = parse_problem("contract extents=J:3,k:4,i:2 spec='ik, kJ' dtype=half epilogue=acc+bias[J]+i");
  EXPECT_EQ(problem.text(), line);
  EXPECT_EQ(parse_problem(line).text(), line);
  problem.clear_text();
  EXPECT_EQ(normalize(problem).text(), line);
}

TEST(Contract, ShapesItsTensorsByTheirLetters) {
  const v1::Problem problem = parse_problem("contract spec=iikb,bk->bi extents=i:2,k:3,b:5 dtype=f32");
  EXPECT_THAT(shape_of(problem.tensors(0)), testing::ElementsAre(2, 2, 3, 5));
  EXPECT_THAT(shape_of(output_of(problem)), testing::ElementsAre(5, 2));
  EXPECT_THAT(coordinates_of(problem), testing::ElementsAre("b", "i"));
  EXPECT_EQ(flops_of(problem), 2 * 2 * 3 * 5);
  EXPECT_EQ(element_count(output_of(parse_problem("contract spec=i,i extents=i:9 dtype=f32"))), 1);
}

TEST(Contract, NamesWhatIsMalformed) {
  const std::pair<const char*, const char*> cases[] = {
      {"extents=i:2", "spec is missing"},
      {"spec=i,i", "extents is missing"},
      {"spec=ij->i extents=i:2,j:2", "must have two operands"},
      {"spec=i,i,i->i extents=i:2", "must have two operands"},
      {"spec=...i,i extents=i:2", "ellipsis"},
      {"spec=i1,i->i extents=i:2", "one letter"},
      {"spec=i,i->i->i extents=i:2", "one letter"},
      {"spec=i,i->ii extents=i:2", "has i twice"},
      {"spec=i,i->j extents=i:2,j:2", "no operand has"},
      {"spec=efghijklm,e extents=e:2", "at most 8"},
      {"spec=efghi,jklm-> extents=e:2", "sums over 9 letters"},
      {"spec=ij,j extents=i:2", "extents lacks j"},
      {"spec=i,i extents=i:2,j:2", "extents has j, and spec"},
      {"spec=i,i extents=i:2,i:2", "extents has i twice"},
      {"spec=ik,kj- extents=i:2", "put it in quotes"},
      {"spec=ik,k extents=i:2,k:2 epilogue=acc+k", "k is summed over"},
      {"spec=ck,k extents=c:2,k:2 epilogue=acc+c inplace=c", "c is a coordinate here"},
      {"spec=i,i extents=i=2", "not LETTER:EXTENT"},
      {"spec=i,i extents=i:-2", "negative"},
      {"spec=ij,ij-> extents=i:65536,j:65536", "under 2^31"},
      {"spec=i,j extents=i:2,j:2 d.strides=1x1", "the elements of d overlap"}};
  for (const auto& each : cases) {
    EXPECT_THAT([&] { parse_problem(std::string("contract dtype=f16 ") + each.first); },
                test::throws_error(Code::kInvalidArgument, each.second));
  }
}

}  // namespace
}  // namespace warptune
