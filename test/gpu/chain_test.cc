// Dependent launch makes a missing wait look like speed. Here the launch before lets ours start at once, and then
// takes its time to write an input, or to read the output.
#include <bit>

#include "kernels/family/device_code.h"
#include "test/gpu/gpu_test.h"
#include "test/gpu/operands.h"

namespace warptune::tuner {
namespace {

constexpr const char* kLateCopy = R"(
extern "C" __global__ void late_copy(char* to, const volatile char* from, long long bytes) {
  asm volatile("griddepcontrol.launch_dependents;");
  for (const long long start = clock64(); clock64() - start < 4000000;) {}
  for (long long i = blockIdx.x * blockDim.x + threadIdx.x; i < bytes; i += gridDim.x * blockDim.x) to[i] = from[i];
})";

/// It goes through a launcher, because in a graph only a launcher's kernel is followed early.
kernels::Plan late_copy_plan(const DeviceBuffer& to, const DeviceBuffer& from) {
  kernels::Plan plan;
  plan.sources.push_back(kernels::source_for(90, kLateCopy));
  v1::Tensor& output = *plan.launch.add_tensors();
  output.set_name("to");
  output.set_dtype(v1::DATA_TYPE_F32);
  plan.launch.set_output("to");

  v1::KernelStep& kernel = *plan.launch.add_steps()->mutable_kernel();
  kernel.set_entry("late_copy");
  kernel.set_dependent_launch(true);
  for (const auto& [size, x] : {std::pair{kernel.mutable_grid(), 4}, {kernel.mutable_block(), 256}}) {
    size->set_x(x);
    size->set_y(1);
    size->set_z(1);
  }
  const std::array<int64_t, 3> arguments = {std::bit_cast<int64_t>(to.data()), std::bit_cast<int64_t>(from.data()),
                                            to.bytes()};
  kernel.set_arguments(arguments.data(), sizeof arguments);
  for (const uint32_t offset : {0, 8, 16}) kernel.add_parameter_offsets(offset);
  return plan;
}

struct ChainCase {
  const char* name;
  const char* problem;
  const char* config;
};

constexpr const char* kFused = R"x(gemm m=384 n=512 k=1024 dtype=bf16 b=col epilogue="acc * s[] + bias[j] + skip")x";

constexpr const char* kConv = "conv n=2 c=64 k=128 size=14x14 filter=3 pad=1 dtype=f16 epilogue=acc+bias[k]+skip";

constexpr const char* kSparse = "conv n=9 c=64 k=64 size=6x4x4 filter=3 gather=500 scatter=300 dtype=f16";

constexpr const char* kContraction = "contract spec=cik,cjk->ijc extents=c:8,i:64,j:72,k:128 dtype=bf16";

constexpr const char* kMlp = "gemm m=384 k=256 hidden=128 n=256 dtype=bf16 activation=acc+bias[j] epilogue=acc+skip";

constexpr const char* kGrouped = "grouped m=200 n=256 k=512 experts=4 gather=50 biases=1 dtype=bf16 b=col";

constexpr const char* kPacked = "gemm m=16 n=512 k=1024 packed=u4 dtype=f16 epilogue=acc+bias[j]";

constexpr std::array kChainCases = {
    ChainCase{"cooperative", kFused, "family=hopper_gemm,consumers=2,pingpong=0,cluster_m=2,split=1,stream=0"},
    ChainCase{"pingpong", kFused, "family=hopper_gemm,pingpong=1,split=1,stream=0"},
    ChainCase{"split", "gemm m=16 n=512 k=4096 dtype=f16 b=col", "family=hopper_gemm,swap=1,split=4"},
    ChainCase{"repacked", "gemm m=200 n=131 k=333 dtype=bf16", "family=hopper_gemm"},
    ChainCase{"portable", kFused, "family=portable_gemm"},
    ChainCase{"conv", kConv, "family=hopper_conv"},
    ChainCase{"phases",
              "conv pass=dgrad n=2 c=64 k=128 size=14x14 filter=3 stride=2 pad=1 dtype=f16 epilogue=acc+bias[c]+skip",
              "family=hopper_conv,split=1,stream=0"},
    ChainCase{"folded_conv", "conv n=2 c=3 k=32 size=40x40 filter=5 dtype=f16", "family=hopper_conv"},
    ChainCase{"portable_conv", kConv, "family=portable_conv"},
    ChainCase{"direct_conv", "conv n=2 c=32 k=32 groups=32 size=14x14 filter=3 dtype=f16 epilogue=acc+bias[k]",
              "family=direct_conv"},
    ChainCase{"grouped_conv", "conv n=2 c=96 k=96 groups=12 size=14x14 filter=3 dtype=f16 epilogue=acc+bias[k]",
              "family=grouped_conv"},
    ChainCase{"image_conv", "conv n=2 c=3 k=40 size=40x40 filter=5 dtype=f16 epilogue=acc+bias[k]",
              "family=image_conv"},
    ChainCase{"hopper_depthwise", "conv n=2 c=32 k=32 groups=32 size=14x14 filter=3 dtype=f16 epilogue=acc+bias[k]",
              "family=hopper_depthwise"},
    ChainCase{"hopper_grouped", "conv n=2 c=96 k=96 groups=12 size=14x14 filter=3 dtype=f16 epilogue=acc+bias[k]",
              "family=hopper_grouped"},
    ChainCase{"hopper_strips", kConv, "family=hopper_strips"},
    ChainCase{"hopper_image", "conv n=2 c=3 k=40 size=40x40 filter=5 dtype=f16 epilogue=acc+bias[k]",
              "family=hopper_image"},
    ChainCase{"settled", kFused, "family=hopper_gemm,split=4,settle=1"},
    ChainCase{"direct_wgrad", "conv pass=wgrad n=2 c=32 k=32 groups=8 size=14x14 filter=3 dtype=f16",
              "family=direct_conv"},
    ChainCase{"grouped_wgrad", "conv pass=wgrad n=2 c=32 k=32 groups=4 size=14x14 filter=3 dtype=f16",
              "family=grouped_conv"},
    ChainCase{"gathered", kSparse, "family=hopper_conv"},
    ChainCase{"portable_gathered", kSparse, "family=portable_conv"},
    ChainCase{"any_conv", "conv n=2 c=40 k=72 size=14x14 filter=3 layout=nchw dtype=f16 epilogue=acc+bias[k]",
              "family=hopper_conv_any"},
    ChainCase{"planes_conv",
              "conv n=2 c=32 k=32 groups=32 size=14x14 filter=3 layout=nchw dtype=f16 epilogue=acc+bias[k]",
              "family=planes_conv"},
    ChainCase{"filled", "conv pass=dgrad n=2 c=64 k=128 size=14x14 filter=1 stride=2 dtype=f16 epilogue=acc+skip",
              "family=hopper_gemm,split=1,stream=0"},
    ChainCase{"staged", "conv pass=dgrad n=2 c=64 k=128 size=14x14 filter=3 stride=2 pad=1 layout=nchw dtype=f16",
              "family=hopper_conv_staged,split=1,stream=0"},
    ChainCase{"gemv", "gemm m=1 n=512 k=4096 dtype=f32 b=col epilogue=acc+bias[j]", "family=gemv"},
    ChainCase{"elementwise", "elementwise shape=300x200 dtype=f16 expr=x+bias[j]*s[]", "family=elementwise"},
    ChainCase{"tiled", "elementwise shape=304x200 dtype=f16 expr=x+y[j,i]", "family=elementwise_tiled"},
    ChainCase{"contraction", kContraction, "family=hopper_contract"},
    ChainCase{"transposed", kContraction, "family=hopper_contract_transposed"},
    ChainCase{"portable_contraction", kContraction, "family=portable_contract"},
    ChainCase{"gated", "gemm m=384 n=512 k=256 dtype=bf16 epilogue=silu(acc)*acc2", "family=hopper_gated"},
    ChainCase{"packed", kPacked, "family=hopper_packed"},
    ChainCase{"portable_packed", kPacked, "family=portable_packed"},
    ChainCase{"packed_unpacked", kPacked, "family=hopper_unpacked"},
    ChainCase{"packed_rounded", "gemm m=16 n=512 k=1024 packed=e4m3 activations=e4m3 dtype=bf16",
              "family=hopper_scaled"},
    ChainCase{"experts", kGrouped, "family=hopper_experts"},
    ChainCase{"experts_cluster", kGrouped, "family=hopper_experts,cluster=2"},
    ChainCase{"portable_experts", kGrouped, "family=portable_experts"},
    ChainCase{"ragged_sum", "grouped m=128 n=256 k=900 experts=4 along=k dtype=bf16 a=col", "family=hopper_ragged_sum"},
    ChainCase{"moe", "moe tokens=40 experts=4 top=2 hidden=256 inner=128 dtype=bf16",
              "family=hopper_experts+hopper_experts"},
    ChainCase{"two_gemms", kMlp, "family=hopper_gemm_chain"},
    ChainCase{"two_launches", kMlp, "family=hopper_gemm+hopper_gemm"},
    ChainCase{"two_convs", "conv n=2 c=64 hidden=64 k=128 size=14x14 filter=3 dtype=f16 epilogue=acc+skip",
              "family=hopper_conv_chain"},
};

class ChainTest : public GpuTest, public testing::WithParamInterface<std::tuple<ChainCase, bool>> {
 protected:
  void SetUp() override {
    GpuTest::SetUp();
    if (!IsSkipped() && !is_hopper()) GTEST_SKIP() << "this is not a Hopper GPU";
  }

  /// The tensors whose chain goes wrong.
  static std::vector<std::string> broken_chains(const Edit& edit) {
    const auto [each, in_graph] = GetParam();
    const v1::Problem problem = parse_problem(each.problem);
    GpuContext gpu(0, compiler());
    const launch::Launcher launcher = launcher_for(compiled_for(problem, each.config, edit));
    const Operands source(gpu, problem, 1);
    const std::string wanted = source.result_of(launcher_for(compiled_for(problem, each.config)));

    const DeviceBuffer scratch(launcher.launch().scratch_bytes());
    std::vector<std::string> broken;
    for (int t = 0; t < problem.tensors_size(); ++t) {
      const Operands operands(gpu, problem, 1);
      const DeviceBuffer &ours = operands.buffers[t], &theirs = source.buffers[t];
      const bool reads = t == operands.output;
      const DeviceBuffer &to = reads ? theirs : ours, &from = reads ? ours : theirs;
      const launch::Launcher late_copy = launcher_for(compiled_from({}, late_copy_plan(to, from)));
      const auto chain = [&] {
        late_copy.run({std::array<void*, 1>{to.data()}, {}, gpu.stream()});
        operands.launch(launcher, gpu.stream(), scratch);
      };
      chain();  // Loads the kernels.
      gpu.set_bytes(scratch.data(), 0xFF, scratch.bytes());
      operands.poison(t);
      operands.poison(operands.output);
      const std::string poison = operands.bytes_of(operands.output);
      if (in_graph) {
        WARPTUNE_CUDA(cuGraphLaunch, graph_of(gpu.stream(), chain).get(), gpu.stream());
      } else {
        chain();
      }
      if (operands.bytes_of(operands.output) != wanted || (reads && source.bytes_of(t) != poison)) {
        broken.push_back(problem.tensors(t).name());
      }
    }
    return broken;
  }
};

TEST_P(ChainTest, WaitsForTheLaunchBefore) { EXPECT_THAT(broken_chains({}), testing::IsEmpty()); }

TEST_P(ChainTest, FailsOnEveryTensorWithoutTheWait) {
  const int tensors = parse_problem(std::get<0>(GetParam()).problem).tensors_size();
  EXPECT_THAT(broken_chains(replacing("griddepcontrol.wait;", "")), testing::SizeIs(tensors));
}

INSTANTIATE_TEST_SUITE_P(Families, ChainTest, testing::Combine(testing::ValuesIn(kChainCases), testing::Bool()),
                         [](const auto& info) {
                           return std::get<0>(info.param).name +
                                  std::string(std::get<1>(info.param) ? "_graph" : "_stream");
                         });

}  // namespace
}  // namespace warptune::tuner
