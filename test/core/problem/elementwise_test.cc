#include <gmock/gmock.h>

#include "core/problem/layout.h"
#include "core/problem/problem.h"
#include "test/throws_error.h"

namespace warptune {
namespace {

TEST(Elementwise, ReadsBackFromItsLineAndFromItsTypedFields) {
  for (const std::string line : {R"(elementwise shape=4x6 dtype=bf16 out.dtype=e4m3 expr="x * scale[i] + y[j,i]")",
                                 R"(elementwise shape=5 dtype=i8 out.strides=2 expr="p - alpha * m" inplace=p)",
                                 R"(elementwise shape=2x2x2x2x2x2x2x2 dtype=i32 expr="i + p")"}) {
    v1::Problem problem = parse_problem(line);
    EXPECT_EQ(problem.text(), line);
    problem.clear_text();
    EXPECT_EQ(normalize(problem).text(), line);
  }
}

TEST(Elementwise, TakesItsTensorsFromTheExpression) {
  const v1::Problem problem = parse_problem("elementwise shape=2x3x4 dtype=e5m2 expr=x[k,i]+y");
  EXPECT_EQ(output_of(problem).name(), "out");
  EXPECT_THAT(shape_of(problem.tensors(1)), testing::ElementsAre(4, 2));
  EXPECT_THAT(shape_of(problem.tensors(2)), testing::ElementsAre(2, 3, 4));
  EXPECT_THAT(problem.tensors(), testing::Each(testing::Property(&v1::Tensor::dtype, v1::DATA_TYPE_E5M2)));
}

TEST(Elementwise, NamesWhatIsWrong) {
  const std::pair<const char*, const char*> cases[] = {
      {"expr=x", "shape is missing"},
      {"shape=4", "expr is missing"},
      {"shape=4 epilogue=x", "unknown key 'epilogue'"},
      {"shape=1x1x1x1x1x1x1x1x1 expr=x", "give it 1 to 8"},
      {"shape=4 expr=acc", "has no product"},
      {"shape=4 expr=out+1", "add inplace="},
      {"shape=4x4 expr=x[j,i] inplace=x", "can be read only as x[i,j]"},
      {"shape=4 expr=x[j]", "no coordinate 'j'"},
      {"shape=4 expr=x math=tf32", "unknown key 'math'"},
      {"shape=4 expr=x out.strides=0", "overlap"},
      {"shape=3000000000 expr=x+i", "under 2^31"},
      {"shape=3000000000x3000000000x3000000000 expr=x", "too large"}};
  for (const auto& each : cases) {
    EXPECT_THAT([&] { parse_problem(std::string("elementwise dtype=f32 ") + each.first); },
                test::throws_error(Code::kInvalidArgument, each.second));
  }
}

}  // namespace
}  // namespace warptune
