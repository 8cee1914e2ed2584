#include "kernels/ops/vendor/cudnn.h"

#include <gmock/gmock.h>

#include "core/problem/problem.h"
#include "kernels/catalog/catalog.h"
#include "kernels/ops/vendor/cublaslt.h"
#include "test/throws_error.h"

namespace warptune::kernels::cudnn {
namespace {

using testing::ElementsAre;

v1::Problem layer_with(const std::string& words) {
  return parse_problem("conv n=2 c=8 k=16 size=5x7 filter=3x3 pad=1 " + words);
}

v1::CudnnStep call_of(const std::string& line) { return call_for(parse_problem(line)).value(); }

TEST(Cudnn, PutsTheChannelsSecond) {
  const v1::CudnnStep call =
      call_of("conv n=2 c=8 k=16 size=9x7 filter=3x2 stride=2x1 pad=1x0 dilation=1x2 groups=2 dtype=f16");
  EXPECT_THAT(call.x().extents(), ElementsAre(2, 8, 9, 7));
  EXPECT_THAT(call.x().strides(), ElementsAre(504, 1, 56, 8));
  EXPECT_THAT(call.w().extents(), ElementsAre(16, 4, 3, 2));
  EXPECT_THAT(call.y().extents(), ElementsAre(2, 16, 5, 5));
  EXPECT_THAT(call.stride(), ElementsAre(2, 1));
  EXPECT_THAT(call.pad(), ElementsAre(1, 0));
  EXPECT_THAT(call.dilation(), ElementsAre(1, 2));
}

TEST(Cudnn, FindsEachPassesTensors) {
  const auto indices = [](const std::string& pass) {
    const v1::CudnnStep call = call_for(layer_with("dtype=bf16 pass=" + pass)).value();
    return std::vector<uint32_t>{call.x().tensor(), call.w().tensor(), call.y().tensor()};
  };
  EXPECT_THAT(indices("fprop"), ElementsAre(0, 1, 2));
  EXPECT_THAT(indices("dgrad"), ElementsAre(2, 1, 0));
  EXPECT_THAT(indices("wgrad"), ElementsAre(0, 2, 1));
}

TEST(Cudnn, GivesOneDimensionASecond) {
  const v1::CudnnStep call = call_of("conv n=2 c=8 k=16 size=30 filter=3 stride=2 pad=1 dtype=f16");
  EXPECT_THAT(call.x().extents(), ElementsAre(2, 8, 1, 30));
  EXPECT_THAT(call.x().strides(), ElementsAre(240, 1, 240, 8));
  EXPECT_THAT(call.stride(), ElementsAre(1, 2));
  EXPECT_THAT(call.pad(), ElementsAre(0, 1));
}

TEST(Cudnn, PacksAxesOfExtentOneInTheProblemsLayout) {
  const std::string pointwise = "conv n=1 c=8 k=16 size=2x3x4 filter=1 dtype=f32 epilogue='acc + bias[k]'";
  const v1::CudnnStep last = call_of(pointwise), second = call_of(pointwise + " layout=nchw");
  EXPECT_THAT(last.x().strides(), ElementsAre(192, 1, 96, 32, 8));
  EXPECT_THAT(last.w().strides(), ElementsAre(8, 1, 8, 8, 8));
  EXPECT_THAT(last.bias().strides(), ElementsAre(16, 1, 16, 16, 16));
  EXPECT_THAT(second.x().strides(), ElementsAre(192, 24, 12, 4, 1));
  EXPECT_THAT(second.w().strides(), ElementsAre(8, 1, 1, 1, 1));
  EXPECT_THAT(second.bias().strides(), ElementsAre(16, 1, 1, 1, 1));
  EXPECT_THAT(call_of("conv n=2 c=8 k=8 size=5x5 filter=3 groups=8 dtype=f16").w().strides(), ElementsAre(9, 1, 3, 1));
}

TEST(Cudnn, FusesABiasASkipAndRelu) {
  const v1::CudnnStep plain = call_for(layer_with("dtype=f16 epilogue='acc + bias[k]'")).value();
  EXPECT_THAT(plain.bias().extents(), ElementsAre(1, 16, 1, 1));
  EXPECT_FALSE(plain.relu() || plain.has_skip());

  const v1::CudnnStep full = call_for(layer_with("dtype=f16 epilogue='relu(skip + (acc + bias[k]))'")).value();
  EXPECT_TRUE(full.relu());
  EXPECT_EQ(full.skip().tensor(), 3);
  EXPECT_EQ(full.bias().tensor(), 4);
  EXPECT_THAT(full.skip().strides(), ElementsAre(560, 1, 112, 16));
}

TEST(Cudnn, StaysOutOfWhatItCannotDo) {
  for (const char* words :
       {"dtype=i8 y.dtype=i32", "dtype=f16 x.strides=0x56x8x1", "dtype=f16 epilogue='relu(acc)'",
        "dtype=f16 epilogue='gelu(acc + bias[k])'", "dtype=f16 epilogue='acc + bias[n]'",
        "dtype=f16 epilogue='acc + acc + bias[k]'", "dtype=f16 epilogue='acc + bias[k] + other[k]'",
        "dtype=f16 epilogue='acc + bias[k] + 1'", "dtype=f16 epilogue='alpha * acc + bias[k]'",
        "dtype=f16 epilogue='acc + bias[k]' bias.dtype=f64", "dtype=f16 pass=wgrad epilogue='acc + bias[k]'"}) {
    EXPECT_FALSE(call_for(layer_with(words))) << words;
  }
  EXPECT_FALSE(call_for(parse_problem("conv n=0 c=8 k=8 size=5 filter=3 dtype=f16")));
  EXPECT_FALSE(call_for(parse_problem("gemm m=8 n=8 k=8 dtype=f16")));
  EXPECT_FALSE(cublaslt::call_for(layer_with("dtype=f16")));
}

TEST(Cudnn, ACandidateGivesItsCallBack) {
  const v1::Problem problem = layer_with("dtype=f16");
  v1::CudnnStep call = call_for(problem).value();
  call.set_engine(62);
  (*call.mutable_knobs())[13] = -1;
  (*call.mutable_knobs())[2] = 4;
  const v1::Candidate candidate = candidate_of(call, 131, 91900);
  EXPECT_EQ(candidate.config(), "engine=62,knob2=4,knob13=-1,workspace=131");
  EXPECT_TRUE(is_library(candidate.family()));
  EXPECT_EQ(revision_of(candidate), "91900");

  const Plan plan = make_plan(problem, v1::Device(), candidate);
  ASSERT_EQ(plan.launch.steps_size(), 1);
  EXPECT_EQ(plan.launch.steps(0).library().version(), 91900);
  EXPECT_EQ(plan.launch.steps(0).library().cudnn().DebugString(), call.DebugString());
  EXPECT_EQ(plan.launch.scratch_bytes(), 131);
  EXPECT_TRUE(plan.sources.empty());
}

TEST(Cudnn, RefusesACandidateThatDoesNotFit) {
  const auto planning = [](const std::string& config, const std::string& words = "") {
    v1::Candidate candidate;
    candidate.set_family(std::string(kFamily));
    candidate.set_config(config);
    return [=] { make_plan(layer_with("dtype=f16 workspace=100 " + words), v1::Device(), candidate); };
  };
  const auto refuses = [](const std::string& words) { return test::throws_error(Code::kInvalidArgument, words); };
  EXPECT_NO_THROW(planning("engine=1,workspace=100")());
  EXPECT_THAT(planning("engine=1,workspace=101"), refuses("problem's workspace"));
  EXPECT_THAT(planning("engine=1,workspace=-1"), refuses("negative workspace"));
  EXPECT_THAT(planning("workspace=0"), refuses("lacks engine"));
  EXPECT_THAT(planning("engine=1,workspace=0,tile=2"), refuses("key tile"));
  EXPECT_THAT(planning("engine=1,workspace=0,knob2x=2"), refuses("key knob2x"));
  EXPECT_THAT(planning("engine=1,workspace=0", "epilogue='gelu(acc)'"), refuses("epilogue"));
}

}  // namespace
}  // namespace warptune::kernels::cudnn
