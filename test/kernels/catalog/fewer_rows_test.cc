// Which launches take fewer rows, and what they then become. test/gpu/fewer_rows_test.cc runs them.
#include "core/launch/fewer_rows.h"

#include <gmock/gmock.h>

#include <algorithm>

#include "core/problem/problem.h"
#include "kernels/catalog/catalog.h"
#include "test/built_in_device.h"
#include "test/throws_error.h"

namespace warptune::kernels {
namespace {

v1::Launch launch_for(int64_t rows, const std::string& keys, const std::string& config = "") {
  const v1::Problem problem = parse_problem(fmt::format("gemm m={} dtype=bf16 {}", rows, keys));
  return make_plan(problem, test::built_in("h100"), complete(problem, test::built_in("h100"), "", config)).launch;
}

/// Of the arguments it keeps the number of rows. The others differ in values that a plain GEMM does not read.
std::string without_arguments(v1::Launch launch) {
  for (v1::Step& step : *launch.mutable_steps()) {
    v1::KernelStep& kernel = *step.mutable_kernel();
    kernel.set_arguments(kernel.arguments().substr(kernel.rows_offset(), sizeof(uint32_t)));
    std::sort(kernel.mutable_patches()->begin(), kernel.mutable_patches()->end(),
              [](const v1::Patch& a, const v1::Patch& b) { return a.offset() < b.offset(); });
  }
  return launch.DebugString();
}

TEST(FewerRows, HaveTheMapsOfALaunchThatIsPlannedForThemWithTheSameTiles) {
  const std::string plain = "n=1024 k=8192 b=col epilogue=acc+skip+bias[j]", tiles = "tile_m=128,tile_n=128,tile_k=64,";
  for (const auto& [keys, config] : std::initializer_list<std::pair<std::string, std::string>>{
           {plain, "family=hopper_gemm,swap=0,cluster_m=1,cluster_n=2,split=1,stream=0"},
           {plain, "family=hopper_gemm,swap=1,cluster_m=1,cluster_n=1,split=4,settle=1"},
           {"n=1024 k=512 epilogue=acc*acc2", "family=hopper_gated,swap=0"},
           {"n=1024 k=512 parts=512x256x256", "family=hopper_joined,swap=0"},
           {"n=1024 k=512 parts=512x512", "family=portable_gemm,swap=0"}}) {
    const v1::Problem planned = parse_problem("gemm m=512 dtype=bf16 " + keys);
    const v1::Candidate whole = complete(planned, test::built_in("h100"), "", tiles + config);
    const std::string all = "family=" + whole.family() + "," + whole.config();
    for (const auto& [from, to] : {std::pair{512, 411}, {500, 448}, {512, 512}}) {
      EXPECT_EQ(without_arguments(launch::with_rows(launch_for(from, keys, all), to)),
                without_arguments(launch_for(to, keys, all)))
          << config << " " << to;
    }
  }
}

TEST(FewerRows, AreOfferedOnlyIfEveryStepAndEveryTensorAllowsThem) {
  EXPECT_THAT(launch_for(256, "n=256 k=256 epilogue=acc+bias[j]*skip").row_tensors(), testing::ElementsAre(0, 2, 4));
  for (const std::string keys : {"k=250", "k=256 a=col", "k=256 d=col", "k=256 batch=2", "k=256 hidden=128",
                                 "k=256 epilogue=acc*row[i]", "k=256 epilogue=acc+y[j,i]", "k=256 a.strides=0x1"}) {
    const std::string family = keys.find("hidden") == std::string::npos ? "family=hopper_gemm" : "";
    EXPECT_THAT(launch_for(256, "n=256 " + keys, family).row_tensors(), testing::IsEmpty()) << keys;
  }
  EXPECT_THAT(launch_for(256, "n=256 k=256 a.offset=1", "family=hopper_gemm_any").row_tensors(), testing::IsEmpty());
}

TEST(FewerRows, AreRefusedBeyondThePlannedOnes) {
  for (const int64_t rows : {0, 65}) {
    EXPECT_THAT([&] { launch::with_rows(launch_for(64, "n=64 k=64"), rows); },
                test::throws_error(Code::kInvalidArgument, "takes 1 to 64 rows"));
  }
  EXPECT_THAT([] { launch::with_rows(launch_for(64, "n=64 k=64 a=col"), 8); },
              test::throws_error(Code::kInvalidArgument, "only its problem's own rows"));
}

}  // namespace
}  // namespace warptune::kernels
