// A sample of every family must compile with no error, no spill and no serialized wgmma.
#include <gmock/gmock.h>

#include "core/base/fail.h"
#include "core/problem/problem.h"
#include "kernels/catalog/catalog.h"
#include "kernels/catalog/own_families.h"
#include "test/built_in_device.h"
#include "test/compile_defects.h"
#include "test/library_candidate.h"

namespace warptune::kernels {
namespace {

std::string operation_of(std::string_view family) {
  for (const std::string operation : {"conv", "contract", "elementwise"}) {
    if (family.find(operation) != std::string_view::npos) return operation + " ";
  }
  const Form form = std::ranges::find(own_families(), family, &OwnFamily::name)->form;
  return form == Form::kConv ? "conv " : form == Form::kGrouped || form == Form::kGroupedAlongK ? "grouped " : "gemm ";
}

class Compiling : public testing::Test {
 protected:
  /// The family's best-predicted kernel. Returns the number of its steps.
  size_t add_best(std::string_view family, const std::string& keys) {
    const v1::Problem problem = parse_problem(operation_of(family) + keys);
    return add(problem, complete(problem, device, family, ""));
  }

  /// For each compiled-in value, the best-predicted kernel that has it: so ping-pong and cooperative, swapped and
  /// plain, split and whole. Of a parameter with many values, only the least and the greatest.
  void add_each_variant(std::string_view name, const std::string& keys) {
    constexpr size_t kFewValues = 3;
    const v1::Problem problem = parse_problem(operation_of(name) + keys);
    const OwnFamily& family = own_family_named(name, problem);
    std::map<std::string_view, std::map<int64_t, v1::Candidate>> best;
    family.space.walk(family.facts(problem, device), {}, Space::Reach::kPreferred, [&](const Point& point) {
      const double us = family.predict_us(point);
      for (const std::string_view parameter : family.space.compiled()) {
        v1::Candidate& held = best[parameter][point[parameter]];
        if (!held.has_predicted_us() || us < held.predicted_us()) held = candidate_at(family, point);
      }
    });
    ASSERT_FALSE(best.empty()) << keys;
    for (auto& [parameter, by_value] : best) {
      if (by_value.size() > kFewValues) by_value.erase(std::next(by_value.begin()), std::prev(by_value.end()));
      for (const auto& [value, candidate] : by_value) add(problem, candidate);
    }
  }

  void expect_no_defect() { EXPECT_THAT(test::defects_of(sources), testing::IsEmpty()); }

  size_t add(const v1::Problem& problem, const v1::Candidate& candidate) {
    const Plan plan = make_plan(problem, device, candidate);
    for (const jit::Source& source : plan.sources) {
      sources.emplace(problem.text() + " with " + candidate.family() + " " + candidate.config(), source);
    }
    return plan.sources.size();
  }

  v1::Device device = test::built_in("h100");
  test::LabelledSources sources;
};

const std::string kSquare = "m=4096 n=4096 k=4096 ";

TEST_F(Compiling, HopperVariants) {
  add_each_variant("hopper_gemm", kSquare + "dtype=bf16 b=col");
  add_each_variant("hopper_gemm", "m=16 n=4096 k=14336 dtype=bf16 b=col");
  add_each_variant("hopper_gemm_tf32", kSquare + "dtype=f32 math=tf32");
  expect_no_defect();
}

TEST_F(Compiling, JoinedVariants) {
  add_each_variant("hopper_joined", "m=4096 n=6144 k=4096 parts=4096x1024x1024 dtype=bf16 b=col b2=col b3=col");
  add_best("hopper_joined", "m=16 n=2304 k=768 parts=768x1536 dtype=f16 epilogue=acc+bias[j]");
  expect_no_defect();
}

TEST_F(Compiling, PackedVariants) {
  add_each_variant("hopper_packed", "m=16 n=8192 k=8192 packed=u4 dtype=f16");
  add_each_variant("hopper_packed", kSquare + "packed=u4 zeros=1 dtype=bf16");
  add_each_variant("hopper_scaled", kSquare + "packed=e4m3 group=16x128 scales=f32 activations=e4m3 dtype=bf16");
  add_each_variant("portable_packed", "m=16 n=4096 k=4096 packed=u4 zeros=1 dtype=f16");
  expect_no_defect();
}

TEST_F(Compiling, ExpertVariants) {
  add_each_variant("hopper_experts",
                   "m=16384 n=768 k=2048 experts=128 dtype=bf16 b=col b2=col epilogue=silu(acc)*acc2");
  add_each_variant("hopper_experts", "m=128 n=2048 k=768 experts=128 packed=u4 biases=1 dtype=f16");
  add_each_variant("portable_experts", "m=300 n=100 k=333 experts=5 dtype=bf16");
  add_best("hopper_experts", "m=8192 n=2048 k=768 experts=8 packed=e4m3 activations=e4m3 scaled=1 dtype=bf16");
  add_best("hopper_experts", "m=8192 n=2048 k=768 experts=8 packed=e2m1 transposed=1 dtype=bf16");
  for (const char* family : {"hopper_ragged_sum", "portable_ragged_sum"})
    add_best(family, "m=1536 n=2048 k=65536 experts=128 along=k dtype=bf16");
  for (const char* line : {"moe tokens=1 experts=1 top=1 hidden=7 inner=1 dtype=f16 scaled=1 biases=1",
                           "moe tokens=8192 experts=128 top=8 hidden=2048 inner=768 dtype=bf16"})
    add(parse_problem(line), diverse_candidates(parse_problem(line), device, 1, 1).front());
  expect_no_defect();
}

TEST_F(Compiling, PackedFormats) {
  for (const std::string format : {"u8 zeros=1 group=32 dtype=bf16", "e2m1 group=32 scales=e8m0 dtype=bf16",
                                   "e2m1 group=16 scales=e4m3 dtype=f16", "e4m3 group=16x128 scales=f32 dtype=f16"}) {
    for (const char* family : {"hopper_packed", "portable_packed", "hopper_unpacked"})
      add_best(family, "m=24 n=1000 k=2880 packed=" + format);
  }
  add_best("hopper_packed", "m=4 n=14336 k=4096 packed=u4 dtype=bf16 epilogue=silu(acc)*acc2");
  add_best("hopper_scaled", "m=4 n=2048 k=7168 packed=e4m3 activations=e4m3 dtype=bf16 epilogue=silu(acc)*acc2");
  for (const std::string scales : {"group=16x128 scales=f32", "scales=bf16", "scales=e8m0"})
    add(parse_problem("gemm " + kSquare + "packed=e4m3 activations=e4m3 dtype=bf16 " + scales),
        test::library_candidate(0));
  device = test::built_in("a100");
  add_best("portable_packed", "m=3 n=1000 k=2880 packed=e4m3 activations=e4m3 dtype=bf16");
  add_best("portable_unpacked", kSquare + "packed=u4 transposed=1 dtype=bf16");
  expect_no_defect();
}

TEST_F(Compiling, TheWidestTileOfThreeConsumers) {
  for (const auto& [name, keys] : {std::pair{"hopper_gemm", "dtype=bf16 b=col"},
                                   std::pair{"hopper_gemm_tf32", "dtype=f32 math=tf32 a=col b=col"}}) {
    const v1::Problem problem = parse_problem("gemm " + kSquare + keys);
    for (int width = 256;; width -= 8) {
      ASSERT_GT(width, 128) << name;
      try {
        add(problem, complete(problem, device, name, "swap=0,consumers=3,tile_n=" + std::to_string(width)));
        break;
      } catch (const Error& error) {
        EXPECT_EQ(error.code(), Code::kInvalidArgument);
      }
    }
  }
  expect_no_defect();
}

TEST_F(Compiling, HopperTypes) {
  for (const char* types : {"dtype=f16", "dtype=bf16 d.dtype=f32", "dtype=e4m3 d.dtype=bf16", "dtype=i8 d.dtype=i32",
                            "dtype=e4m3 a.dtype=e5m2 d.dtype=e4m3", "dtype=f32 math=tf32"}) {
    add_best("hopper_gemm", kSquare + "b=col " + types);
  }
  expect_no_defect();
}

TEST_F(Compiling, HopperLayouts) {
  for (const char* layout : {"", "a=col", "a=col b=col", "b=col d=col", "b=col d.offset=1"}) {
    add_best("hopper_gemm", kSquare + "dtype=bf16 " + layout);
  }
  expect_no_defect();
}

TEST_F(Compiling, HopperWithOperandsThatMustBeRepacked) {
  EXPECT_GT(add_best("hopper_gemm", "m=4097 n=4097 k=4097 dtype=bf16 b=col"), 1);
  EXPECT_GT(add_best("hopper_gemm", kSquare + "dtype=e4m3 d.dtype=bf16"), 1);
  expect_no_defect();
}

TEST_F(Compiling, Epilogues) {
  for (const char* family : {"hopper_gemm", "portable_gemm"}) {
    for (const char* keys : {"dtype=bf16 epilogue='gelu_tanh(acc + bias[j])'",
                             "dtype=f16 epilogue='where(j <= i, alpha * acc + beta * c, -inf)' inplace=c",
                             "dtype=bf16 epilogue='acc * cos(i * f[j]) + r * sin(i * f[j])'",
                             "dtype=bf16 d.dtype=f64 epilogue='gelu(acc) % c'",
                             "dtype=e4m3 d.dtype=bf16 epilogue='acc * row[i] * col[j]'"}) {
      add_best(family, kSquare + "b=col " + keys);
    }
  }
  expect_no_defect();
}

TEST_F(Compiling, PortableVariantsTypesAndLayouts) {
  device = test::built_in("a100");
  add_each_variant("portable_gemm", "m=512 n=1024 k=4096 dtype=bf16 b=col");
  for (const char* keys : {"dtype=f16 a=col", "dtype=f32", "dtype=f32 math=tf32", "dtype=f64",
                           "dtype=i8 d.dtype=i32 b=col", "dtype=e5m2 d.dtype=f16", "dtype=f16 a.offset=1 d=col"}) {
    add_best("portable_gemm", kSquare + keys);
  }
  expect_no_defect();
}

TEST_F(Compiling, Convolutions) {
  for (const std::string pass : {"fprop", "dgrad", "wgrad"}) {
    const std::string keys = "n=32 size=28x28 filter=3 pad=1 dtype=f16 epilogue=relu(acc+old) pass=" + pass;
    add_best("hopper_conv", keys + " c=128 k=128");
    add_best("portable_conv", keys + " c=48 k=64");
    add_best("direct_conv", keys + " c=96 k=96 groups=96");
  }
  add_best("grouped_conv", "n=32 c=256 k=256 groups=32 size=28x28 filter=3 pad=1 dtype=f16 epilogue=relu(acc+bias[k])");
  EXPECT_EQ(add_best("grouped_conv", "pass=wgrad n=32 c=256 k=256 groups=32 size=28x28 filter=3 pad=1 dtype=bf16"), 2);
  add_best("hopper_grouped", "n=32 c=256 k=256 groups=32 size=28x28 filter=3 pad=1 dtype=f16");
  add_best("hopper_depthwise", "n=32 c=96 k=96 groups=96 size=28x28 filter=3 stride=2 pad=1 dtype=bf16");
  add_each_variant("hopper_image", "n=8 c=3 k=64 size=224x224 filter=7 stride=2 dtype=bf16 epilogue=relu(acc+bias[k])");
  add_each_variant("hopper_strips", "n=2 c=64 k=64 size=64x64x64 filter=3 pad=1 dtype=bf16 epilogue=acc+bias[k]+skip");
  EXPECT_EQ(add_best("hopper_strips", "pass=dgrad n=8 c=64 k=64 size=56x56 filter=3 stride=2 pad=1 dtype=f16"), 1);
  EXPECT_EQ(add_best("hopper_conv", "n=8 c=3 k=768 size=224x224 filter=16 stride=16 dtype=bf16"), 1);
  add_best("image_conv", "n=8 c=3 k=64 size=224x224 filter=7 stride=2 dtype=bf16");
  EXPECT_GT(add_best("hopper_conv", "n=8 c=3 k=64 size=224x224 filter=7 stride=2 dtype=bf16"), 2);
  add_best("hopper_conv", "n=2 c=64 k=64 size=32x32x32 filter=3 dtype=f32 math=tf32 layout=nchw");
  expect_no_defect();
}

TEST_F(Compiling, ChannelsFirst) {
  for (const std::string pass : {"fprop", "dgrad", "wgrad"}) {
    const std::string keys = "n=32 size=28x28 filter=3 pad=1 layout=nchw epilogue=relu(acc+old) pass=" + pass;
    add_best("hopper_conv_any", keys + " c=128 k=128 dtype=f32 math=tf32");
    add_best("hopper_conv_any", keys + " c=40 k=72 dtype=bf16");
    add_best("planes_conv", keys + " c=96 k=96 groups=96 dtype=f16");
  }
  add_best("hopper_conv_any", "n=8 c=32 k=64 size=128x128 filter=3 stride=2 pad=1 dtype=f16");
  add_best("hopper_conv_staged", "pass=dgrad n=8 c=64 k=64 size=56x56 filter=3 stride=2 pad=1 dtype=f16 layout=nchw");
  // The copy of the input would not fit in the workspace, so the images go in two runs.
  EXPECT_GE(add_best("hopper_conv", "n=64 c=256 k=64 size=56x56 filter=3 dtype=f32 math=tf32 layout=nchw"), 4);
  expect_no_defect();
}

TEST_F(Compiling, ThinAndUnalignedProducts) {
  add_each_variant("gemv", "m=4 n=4096 k=4096 dtype=f32 b=col epilogue=acc+bias[j]");
  add_best("gemv", "m=3 n=777 k=501 dtype=f64");
  add_best("hopper_gemm_any", "batch=512 m=49 n=49 k=32 dtype=bf16");
  expect_no_defect();
}

TEST_F(Compiling, GatherAndScatter) {
  const std::string keys = "n=512 size=6x4x4 filter=3 gather=9000 scatter=9000 dtype=f16 ";
  EXPECT_EQ(add_best("hopper_conv", keys + "c=64 k=128"), 2);
  EXPECT_EQ(add_best("portable_conv", keys + "c=64 k=128"), 1);
  add_best("direct_conv", keys + "c=64 k=64 groups=64");
  expect_no_defect();
}

TEST_F(Compiling, Pairs) {
  add_each_variant("hopper_gemm_chain", "m=65536 k=256 hidden=128 n=256 dtype=bf16 b=col activation=relu(acc+bias[j])");
  add_best("hopper_conv_chain", "n=64 c=64 hidden=64 k=256 size=56x56 filter=3 dtype=f16 epilogue=relu(acc+skip)");
  for (const char* keys : {"m=16 dtype=bf16", "m=4096 dtype=f16", "m=512 dtype=e4m3 d.dtype=bf16"})
    add_best("hopper_gated", std::string(keys) + " n=14336 k=4096 b=col b2=col epilogue=silu(acc)*acc2");
  expect_no_defect();
}

TEST_F(Compiling, Elementwise) {
  add_each_variant("elementwise",
                   "shape=8000x8001 dtype=f16 out.dtype=e4m3 expr=gelu(x)*y+bias[j]+row[i]+j x.offset=1");
  add_each_variant("elementwise_tiled", "shape=7x1000x520 dtype=bf16 expr=x+y[i,k,j]+z[k,j] z.dtype=f64");
  add_best("elementwise", "shape=1 dtype=i64 expr=3");
  expect_no_defect();
}

TEST_F(Compiling, Contractions) {
  add_best("hopper_contract", "spec=bqhd,bkhd->bqhk extents=b:8,h:16,q:512,k:512,d:64 dtype=bf16 epilogue=acc+h+old");
  add_best("hopper_contract_transposed", "spec=cik,ckj->ijc extents=c:16,i:384,j:384,k:384 dtype=f32 math=tf32");
  add_best("portable_contract", "spec=aebf,cedf->abcd extents=a:64,b:64,c:64,d:64,e:64,f:64 dtype=f16");
  add_best("portable_contract", "spec=aebf,dfce->abcd extents=a:9,b:10,c:11,d:12,e:13,f:14 dtype=f64");
  expect_no_defect();
}

class CompilingFor : public Compiling, public testing::WithParamInterface<int> {};

TEST_P(CompilingFor, Portable) {
  constexpr int kFirstBlackwell = 100;
  if (GetParam() >= kFirstBlackwell && jit::compiler_version() < "nvrtc 12.8") GTEST_SKIP() << "it needs NVRTC 12.8";
  device.set_architecture(GetParam());
  if (GetParam() % 10 != 0 || GetParam() == 120) {
    device.set_shared_bytes_per_sm(100 << 10);
    device.set_shared_bytes_per_block(99 << 10);
  }
  add_best("portable_gemm", kSquare + "dtype=bf16 b=col");
  add_best("portable_gemm", "m=16 n=256 k=65536 dtype=e4m3 d.dtype=f16 b=col epilogue='relu(acc + bias[j])'");
  add_best("portable_gemm", "m=517 n=259 k=1003 dtype=f32");
  add_best("elementwise_tiled", "shape=512x512 dtype=bf16 out.dtype=e4m3 expr=x[j,i]");
  add_best("portable_conv", "n=4 c=64 k=64 size=14x14 filter=3 dtype=f16");
  add_best("planes_conv", "pass=dgrad n=4 c=64 k=64 groups=64 size=14x14 filter=1 stride=2 dtype=bf16 layout=nchw");
  add_best("gemv", "m=1 n=256 k=1024 dtype=f16 b=col");
  add_best("direct_conv", "n=4 c=64 k=64 groups=64 size=14x14 filter=3 dtype=bf16");
  expect_no_defect();
}

INSTANTIATE_TEST_SUITE_P(Architectures, CompilingFor, testing::Values(80, 86, 89, 90, 100, 120),
                         testing::PrintToStringParamName());

class CompilingWithParts : public Compiling {
 protected:
  /// A Hopper GEMM whose main loop gets the `Scheduler` and the `Accumulator` that `declarations` define.
  void add_with(const std::string& declarations) {
    add_best("hopper_gemm", kSquare + "dtype=bf16 b=col");
    std::string& text = sources.begin()->second.text;
    constexpr std::string_view kCall = "hopper_gemm<Config, EpilogueOp>";
    text.replace(text.rfind(kCall), kCall.size(),
                 "run_hopper<Config, EpilogueOp, TrimmingLoader<Config::kHopper>, Scheduler, Accumulator>");
    text.insert(text.rfind("extern \"C\""), declarations);
  }
};

TEST_F(CompilingWithParts, TheSchedulerAndTheAccumulatorCanBeReplaced) {
  add_with(R"(
      struct Scheduler : DenseScheduler<Config::kHopper> {
        static constexpr bool kMayBeIdle = true;
        Scheduler(const TrimmedArguments& args, WarpRole role) : DenseScheduler<Config::kHopper>(args, role) {}
      };
      struct Accumulator : WgmmaAccumulator<Config::kHopper, Config> {
        Accumulator(const TrimmedArguments& args, u32 row) : WgmmaAccumulator(args, row) {}
      };)");
  expect_no_defect();
}

TEST_F(CompilingWithParts, ASchedulerThatBreaksTheContractIsRefused) {
  add_with("struct Scheduler {}; using Accumulator = WgmmaAccumulator<Config::kHopper, Config>;");
  EXPECT_THAT(test::defects_of(sources), testing::ElementsAre(testing::HasSubstr("run_hopper")));
}

TEST_F(Compiling, AKernelThatIsStarvedOfRegistersIsCaught) {
  add_best("portable_gemm", kSquare + "dtype=bf16 b=col");
  std::string& text = sources.begin()->second.text;
  const size_t bounds = text.rfind("__launch_bounds__(");
  text.replace(bounds, text.find(')', bounds) - bounds, "__launch_bounds__(1024, 2");
  EXPECT_THAT(test::defects_of(sources), testing::ElementsAre(testing::HasSubstr("spills")));
}

}  // namespace
}  // namespace warptune::kernels
