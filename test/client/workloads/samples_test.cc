// Real files, which are not part of this project. WARPTUNE_WORKLOADS names their folder.
#include <fstream>
#include <sstream>

#include "core/base/environment.h"
#include "test/client/workloads/reading.h"

namespace warptune::workloads {
namespace {

struct Sample {
  std::string path;
  size_t problems;
  std::string example;
};

std::string sample_bytes(const std::string& path) {
  std::ostringstream bytes;
  bytes << std::ifstream(environment_variable("WARPTUNE_WORKLOADS") + "/" + path).rdbuf();
  return bytes.str();
}

TEST(Samples, GiveTheirProblems) {
  if (sample_bytes("deepbench_gemm.csv").empty()) GTEST_SKIP() << "WARPTUNE_WORKLOADS has no samples";
  for (const Sample& sample : std::vector<Sample>{
           {"deepbench_gemm.csv", 243, "gemm m=7133 n=1760 k=1760 dtype=f16 a=col"},
           {"deepbench_conv.csv", 371, "conv n=4 c=1 k=32 size=161x700 filter=5x20 stride=2 dtype=f16 pass=wgrad"},
           {"samples/tunableop/cuda_square_bf16.csv", 6, "gemm m=4096 n=4096 k=4096 dtype=bf16 b=col"},
           {"samples/tunableop/rocm_training_bf16.csv", 52, "gemm m=384 n=96 k=4096 dtype=bf16 a=col"},
           {"samples/tunableop/rocm_inference_f16_f32.csv", 65,
            "gemm batch=16 m=332 n=332 k=128 dtype=f32 a.strides=128x2048x1 b=col"},
           {"samples/miopen/inception3_short_flags.txt", 129,
            "conv n=128 c=128 k=128 size=17x17 filter=1x7 pad=0x3 dtype=f32 layout=nchw"},
           {"samples/miopen/resnext101_log_prefixes.txt", 56,
            "conv n=32 c=1024 k=1024 size=14x14 filter=3x3 pad=1 groups=32 dtype=f32 pass=dgrad layout=nchw"},
           {"samples/miopen/shufflenet_v2_long_flags.txt", 47,
            "conv n=128 c=352 k=352 size=14x14 filter=3x3 stride=2 pad=1 groups=352 dtype=f16 layout=nchw"},
           {"samples/cutlass/sm90_512_tn.gemm.csv", 1, "gemm m=512 n=512 k=512 dtype=f16 b=col"},
           {"samples/cutlass/sm90_4096x5120x4096_tn.gemm.csv", 1, "gemm m=5120 n=4096 k=4096 dtype=f16 b=col"},
           {"samples/cutlass/sm90_4096x5120x4096_tt.gemm.csv", 1, "gemm m=5120 n=4096 k=4096 dtype=f16 a=col b=col"},
           {"samples/hf_config/qwen3_32b.config.json", 5, "gemm m=1024 n=5120 k=8192 dtype=bf16 b=col"},
           {"samples/hf_config/mixtral_8x7b.config.json", 6, "gemm batch=8 m=256 n=28672 k=4096 dtype=bf16 b=col"},
           {"samples/hf_config/gpt2.config.json", 5, "gemm m=1024 n=2304 k=768 dtype=f32 epilogue=acc+bias[j]"},
           {"samples/hf_config/bert_base.config.json", 4,
            "gemm m=1024 n=3072 k=768 dtype=f32 b=col epilogue=gelu(acc+bias[j])"},
           {"samples/hf_config/qwen3_vl_8b.config.json", 9, "gemm m=1024 n=24576 k=4096 dtype=bf16 b=col"},
       }) {
    SCOPED_TRACE(sample.path);
    const ReadOptions options = {sample.path.ends_with(".json") ? "1024" : "", {}, ""};
    const Workload workload = read_workload(sample_bytes(sample.path), sample.path, options);
    EXPECT_EQ(workload.problems.size(), sample.problems);
    EXPECT_EQ(workload.complete, sample.path.find("inception3") == std::string::npos);  // It has pooling too.
    EXPECT_THAT(workload.problems,
                testing::Contains(testing::Property(&v1::Problem::text, parse_problem(sample.example).text())));

    std::string printed;
    for (const v1::Problem& problem : workload.problems) printed += labelled_line(problem, true) + "\n";
    EXPECT_EQ(lines_of(printed), lines_of(sample_bytes(sample.path), options));
  }
}

}  // namespace
}  // namespace warptune::workloads
