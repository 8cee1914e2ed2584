// cuBLASLt on packed weights, which it reads from copies in the workspace.
#include "kernels/ops/vendor/cublaslt.h"

#include <gmock/gmock.h>

#include "core/problem/problem.h"
#include "kernels/catalog/catalog.h"
#include "test/built_in_device.h"
#include "test/library_candidate.h"
#include "test/throws_error.h"

namespace warptune::kernels::cublaslt {
namespace {

v1::Problem rounding(const std::string& words) {
  return parse_problem("gemm packed=e4m3 activations=e4m3 dtype=bf16 " + words);
}

Plan plan_of(const v1::Problem& problem, int64_t workspace_bytes) {
  return make_plan(problem, test::built_in("h100"), test::library_candidate(1, workspace_bytes));
}

/// The places in the scratch that a kernel's arguments point at.
std::vector<int64_t> scratch_offsets(const v1::Step& step) {
  std::vector<int64_t> offsets;
  for (const v1::Patch& patch : step.kernel().patches()) {
    if (patch.address().has_workspace()) offsets.push_back(patch.address().byte_offset());
  }
  return offsets;
}

TEST(BlockScaled, ReadsWhatTheStepsBeforeItWrote) {
  for (const bool by_rows : {true, false}) {
    const v1::Launch launch = plan_of(rounding(by_rows ? "m=64 n=192 k=200" : "m=64 n=192 k=200 d=col"), 1000).launch;
    ASSERT_EQ(launch.steps_size(), 3);
    const v1::CublasLtStep& call = launch.steps(2).library().cublaslt();
    const auto expect_copy = [&](const v1::CublasLtStep::Matrix& matrix, int64_t rows, int step) {
      EXPECT_THAT((std::array{matrix.rows(), matrix.columns(), matrix.leading()}),
                  testing::ElementsAre(256, rows, 256));
      EXPECT_THAT(scratch_offsets(launch.steps(step)),
                  testing::ElementsAre(matrix.scaled().codes_offset(), matrix.scaled().scales_offset()));
    };
    expect_copy(by_rows ? call.b() : call.a(), 64, 0);
    expect_copy(by_rows ? call.a() : call.b(), 192, 1);
    EXPECT_TRUE(call.a().transposed() && !call.b().transposed());
    EXPECT_EQ(call.workspace_offset(), (64 + 192) * (256 + 2 * 4));
    EXPECT_EQ(launch.scratch_bytes(), call.workspace_offset() + 1000);
    EXPECT_EQ(launch.level(), 4);
    EXPECT_TRUE(launch.row_tensors().empty());
  }
}

TEST(BlockScaled, KeepsWithinTheWorkspace) {
  EXPECT_FALSE(call_for(rounding("m=64 n=192 k=200 workspace=67583")));
  const v1::Problem problem = rounding("m=64 n=192 k=200 workspace=67584");
  EXPECT_EQ(plan_of(problem, 0).launch.scratch_bytes(), 67584);
  EXPECT_THAT([&] { plan_of(problem, 1); }, test::throws_error(Code::kInvalidArgument, "workspace"));
}

TEST(BlockScaled, TakesOnlyWhatTheLibraryComputes) {
  EXPECT_TRUE(call_for(rounding("m=4 n=16 k=128 epilogue='acc + bias[j]'")).value().has_bias());
  for (const char* words : {"m=3 n=16 k=128", "m=4 n=18 k=128", "m=0 n=16 k=128", "m=4 n=16 k=0",
                            "m=4 n=16 k=128 epilogue=gelu(acc)", "m=4 n=16 k=128 epilogue=acc*acc2"})
    EXPECT_FALSE(call_for(rounding(words))) << words;
  EXPECT_FALSE(call_for(parse_problem("gemm m=4 n=16 k=128 packed=e4m3 dtype=bf16")));
}

}  // namespace
}  // namespace warptune::kernels::cublaslt
