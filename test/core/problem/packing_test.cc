#include "core/problem/gemm/packing.h"

#include <gmock/gmock.h>

#include "core/problem/problem.h"
#include "test/throws_error.h"

namespace warptune {
namespace {

TEST(Packing, ReadsBackFromItsLineAndFromItsTypedFields) {
  for (const std::string keys : {"u4 group=32 scales=f16 zeros=1", "e2m1 group=16 scales=e4m3 transposed=1",
                                 "e4m3 group=16x128 scales=f32 activations=e4m3"}) {
    const std::string line = "gemm m=8 n=20 k=130 packed=" + keys + " dtype=bf16";
    v1::Problem problem = parse_problem(line);
    EXPECT_EQ(problem.text(), line);
    problem.clear_text();
    EXPECT_EQ(normalize(problem).text(), line);
  }
}

TEST(Packing, TheWeightsAreWordsInWholePanels) {
  const auto shape_of = [](const std::string& keys) {
    const v1::Problem problem = parse_problem("gemm m=8 n=20 k=130 dtype=f16 packed=" + keys);
    return std::vector(problem.tensors(1).shape().begin(), problem.tensors(1).shape().end());
  };
  EXPECT_THAT(shape_of("u4"), testing::ElementsAre(2, 2 * (1024 + 32) / 4));
  EXPECT_THAT(shape_of("u4 zeros=1"), testing::ElementsAre(2, 2 * (1024 + 64) / 4));
  EXPECT_THAT(shape_of("e4m3 group=16x128 scales=f32"), testing::ElementsAre(2, 2 * (2048 + 32) / 4));
  EXPECT_THAT(shape_of("u8 group=32 transposed=1"), testing::ElementsAre(9, (2048 + 128) / 4));
}

TEST(Packing, RefusesWhatDoesNotGoTogether) {
  const std::pair<const char*, const char*> cases[] = {
      {"packed=u3", "use one of u4, u8, e2m1, e4m3"},          {"packed=u4 group=48", "use 16, 32, 64, 128 or 16x128"},
      {"packed=u4 scales=f64", "scales=f64 is not supported"}, {"packed=e2m1 zeros=1", "needs integer codes"},
      {"packed=u4 activations=e4m3", "needs e4m3 weights"},    {"packed=u4 b=col", "do not go with b="},
      {"packed=u4 batch=2", "do not go with batch="},          {"packed=u4 a.dtype=f32", "multiply f16 or bf16"},
      {"packed=u4 b.offset=1", "dense, aligned i32 words"},    {"group=32", "add packed="}};
  for (const auto& each : cases) {
    EXPECT_THAT([&] { parse_problem(std::string("gemm m=8 n=6 k=4 dtype=f16 ") + each.first); },
                test::throws_error(Code::kInvalidArgument, each.second));
  }
}

}  // namespace
}  // namespace warptune
