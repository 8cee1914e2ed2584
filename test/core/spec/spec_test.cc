#include "core/spec/files/spec.h"

#include <cstring>

#include "core/base/environment.h"
#include "core/base/files.h"
#include "core/problem/problem.h"
#include "core/spec/definition.h"
#include "kernels/catalog/catalog.h"
#include "kernels/jit/cubin_cache.h"
#include "kernels/jit/cubin_facts.h"
#include "kernels/ops/custom/custom.h"
#include "test/built_in_device.h"
#include "test/scratch_folder.h"
#include "test/throws_error.h"

namespace warptune::spec {
namespace {

using testing::HasSubstr;

constexpr const char* kSpec = R"toml(source = "k.cu"
kernel = "fill<TYPE>"
include = ["../lib"]
sizes = { n = 100 }
grid = "ceil_div(n, BLOCK)"
block = "BLOCK"
constraints = ["BLOCK > 32"]
arguments = [
  { name = "y", type = "f32", shape = ["n"], reference = "i + n * step" },
  { name = "step", type = "f32", value = 0.5 },
  { name = "n", type = "i16", value = "n" },
]
[parameters]
BLOCK = "[32 << i for i in range(3)]"
TYPE = ["float", "Pair<int, int>"]
)toml";

class SpecTest : public testing::Test {
 protected:
  SpecTest() {
    write("a/k.toml", kSpec);
    write(
        "a/k.cu",
        "\xEF\xBB\xBF#include <cstdint>\n#include <cuda_fp16.h>\n  # include <outer.h>\n"
        "template <class T> __global__ void fill(T* y, float step, int16_t n) {\n"
        "  __shared__ T tile[BLOCK];\n  tile[threadIdx.x] = step;\n  __syncthreads();\n  *y = tile[n] + kInner;\n}\n");
    write("lib/outer.h", "#include \"deep/inner.h\"\n");
    write("lib/deep/inner.h", "constexpr int kInner = 1;\n");
  }

  void write(const std::string& path, const std::string& text) { ASSERT_FALSE(write_atomically(folder / path, text)); }

  void edit(const std::string& from, const std::string& to) {
    std::string text = kSpec;
    write("a/k.toml", text.replace(text.find(from), from.size(), to));
  }

  v1::Problem problem(const std::string& sizes = "", const std::string& path = "a/k.toml") {
    const Spec spec = read_spec(folder / path);
    for (const auto& entry : spec.artifacts) artifacts.put(entry.second);
    return problems_of(spec, sizes).front();
  }

  kernels::Plan plan(const v1::Problem& of, const std::string& config) {
    return kernels::make_plan(of, device, kernels::complete(of, device, "", config));
  }
  jit::Cubin compile(const std::string& config) {
    return jit::compile(plan(problem(), config).sources.front(), artifacts.folder());
  }

  /// A T1 sample, with empty files in place of those that it names.
  std::optional<v1::Problem> sample(const std::string& name, std::initializer_list<const char*> files) {
    const auto text = read_file(environment_variable("WARPTUNE_WORKLOADS") + "/samples/kernel_tuner/" + name);
    if (!text) return std::nullopt;
    write(name, *text);
    for (const char* file : files) write(file, "");
    return problem("", name);
  }

  int allowed_count(const v1::Problem& of) {
    const kernels::custom::ConfigSpace space(of, device);
    kernels::custom::Choice choice(space.values().size());
    int count = 0;
    do {
      count += space.broken_constraint(choice) == nullptr ? 1 : 0;
    } while (space.advance(choice));
    return count;
  }

  std::string geometry(const v1::Problem& of, const std::string& config) {
    const v1::KernelStep step = plan(of, config).launch.steps(0).kernel();
    return step.grid().ShortDebugString() + " / " + step.block().ShortDebugString();
  }

  test::ScratchFolder folder;
  jit::Artifacts artifacts{folder / "artifacts"};
  v1::Device device = test::built_in("h100");
};

TEST_F(SpecTest, GivesAProblemAndItsLaunch) {
  const v1::Problem sized = problem("n=1e3");
  EXPECT_EQ(sized.text(), "custom kernel=k n=1000");
  EXPECT_EQ(parse_problem("CUSTOM n=1_000 kernel=k").text(), sized.text());
  EXPECT_EQ(expression_problem(sized, 0).text(),
            parse_problem("elementwise shape=1000 dtype=f32 expr='i + 1000 * 0.5'").text());
  EXPECT_EQ(allowed_count(sized), 4);
  EXPECT_EQ(kernels::complete(sized, device, "", "TYPE=Pair<int, int>").config(), "BLOCK=64,TYPE=Pair<int, int>");
  EXPECT_EQ(geometry(sized, "BLOCK=128"), "x: 8 y: 1 z: 1 / x: 128 y: 1 z: 1");
  const v1::KernelStep step = plan(sized, "").launch.steps(0).kernel();
  EXPECT_THAT(step.parameter_offsets(), testing::ElementsAre(0, 8, 12));
  EXPECT_EQ(step.arguments().substr(12), "\xE8\x03");
  EXPECT_THAT([&] { plan(problem("n=40000"), ""); }, test::throws_error(Code::kInvalidArgument, "40000 does not fit"));
}

TEST_F(SpecTest, CompilesWithItsHeadersAndNamesTheUsersLines) {
  const jit::Cubin cubin = compile("BLOCK=128");
  ASSERT_EQ(cubin.defect, "") << cubin.log;
  const jit::CubinFacts facts = jit::facts_of_kernel(cubin.image, cubin.entry);
  EXPECT_EQ(facts.registers, cubin.registers);
  EXPECT_EQ(facts.static_shared_bytes, 512);
  write("lib/deep/inner.h", "\nconstexpr int kInner = oops;\n");
  EXPECT_THAT(compile("").defect, testing::StartsWith("../lib/deep/inner.h(2): error"));
}

TEST_F(SpecTest, TheRevisionFollowsTheCodeAndItsChecksButNotTheSpaceOrThePlace) {
  const std::string first = problem().custom().revision();
  std::filesystem::copy(folder / "a", folder / "b");
  EXPECT_EQ(problem("n=5", "b/k.toml").custom().revision(), first);
  edit("range(3)", "range(5)");
  write("lib/unused.h", "anything");
  EXPECT_EQ(problem().custom().revision(), first);
  edit("i + n", "i - n");
  EXPECT_NE(problem().custom().revision(), first);
  write("lib/deep/inner.h", "constexpr int kInner = 2;\n");
  EXPECT_NE(problem("", "b/k.toml").custom().revision(), first);
}

TEST_F(SpecTest, NamesItsMistakes) {
  for (const auto& [from, to, words] : std::initializer_list<std::array<const char*, 3>>{
           {"block =", "blok =", "k.toml: line 6: unknown key 'blok'; did you mean 'block'?"},
           {"\"k.cu\"", "k.cu", "line 1: "},
           {"k.cu", "gone.cu", "gone.cu: No such file"},
           {"../lib", "lib", "line 3: the include folder 'lib'"},
           {"(n, BLOCK)", "(n, BLOK)", "did you mean 'BLOCK'?"},
           {"BLOCK > 32", "BLOCK >", "line 7: the expression ends too soon; add a number, a name or '('\n  BLOCK >\n"},
           {"{ n = 100 }", "['n']", "needs the size n"},
           {"\"i16\"", "\"i17\"", "line 11: unknown type"},
           {", reference = \"i + n * step\"", "", "no argument is an output"},
           {"i + n", "z + n", "'z' is no tensor"},
           {"i + n", "y + n", "y holds nothing before"},
           {"shape = [\"n\"]", "shape = 'n', range = [0, 1]", "needs access = \"inout\""},
           {"\"float\"", "\"a, b=1\"", "cannot be a value"},
           {"TYPE = [", "timeout = 3\nTYPE = [", "move it above [parameters]"},
           {"block =", "options = ['--pre-include=x.h']\nblock =", "names a file"},
           {"BLOCK > 32", "BLOCK > 999", "the first breaks 'BLOCK > 999'"}}) {
    edit(from, to);
    EXPECT_THAT([&] { plan(problem(), ""); }, test::throws_error(Code::kInvalidArgument, words)) << to;
  }
}

TEST_F(SpecTest, ReadsKernelTunersT1) {
  const auto convolution = sample("convolution.t1.json", {"convolution_milo.cu"});
  if (!convolution) GTEST_SKIP() << "WARPTUNE_WORKLOADS has no samples";
  EXPECT_EQ(allowed_count(*convolution), 4362);
  EXPECT_EQ(geometry(*convolution, "block_size_x=32,block_size_y=4,tile_size_x=1,tile_size_y=3"),
            "x: 128 y: 342 z: 1 / x: 32 y: 4 z: 1");
  EXPECT_EQ(element_count(convolution->tensors(1)), 4110 * 4110);
  EXPECT_EQ(plan(*convolution, "").launch.steps(0).kernel().symbols(0).name(), "d_filter");
  EXPECT_EQ(reference_kind_of(convolution->custom().definition()), "majority");
}

TEST_F(SpecTest, AnEmptyOptionOfKttsIsNone) {
  write("t1.cu", "__global__ void k(float* y) { *y = B; }");
  write("t1.json", R"({"ConfigurationSpace": {"TuningParameters": [{"Name": "B", "Values": "[32]"}]},
      "KernelSpecification": {"Language": "CUDA", "KernelName": "k", "KernelFile": "t1.cu", "CompilerOptions": [""],
        "GlobalSizeType": "CUDA", "GlobalSize": {"X": "1"}, "LocalSize": {"X": "B"},
        "Arguments": [{"Name": "y", "Type": "float", "MemoryType": "Vector", "AccessType": "WriteOnly", "Size": 1,
                       "FillType": "Constant", "FillValue": 0}]}})");
  EXPECT_EQ(jit::compile(plan(problem("", "t1.json"), "").sources.front(), artifacts.folder()).defect, "");
}

TEST_F(SpecTest, AKernelMayUseItsArchitecturesOwnFeatures) {
  for (const auto& [number, name] : {std::pair{89, "sm_89"}, {90, "sm_90a"}, {100, "sm_100a"}, {120, "sm_120a"}}) {
    device.set_architecture(number);
    EXPECT_EQ(plan(problem(), "").sources.front().architecture, name);
  }
}

TEST_F(SpecTest, ReadsKttsT1) {
  const auto coulomb = sample("coulomb_sum.t1.json", {"CoulombSum3d.cu", "Coulomb3d.bin"});
  if (!coulomb) GTEST_SKIP() << "WARPTUNE_WORKLOADS has no samples";
  EXPECT_EQ(allowed_count(*coulomb), 210);
  EXPECT_EQ(geometry(*coulomb, "WORK_GROUP_SIZE_X=32,WORK_GROUP_SIZE_Y=4,Z_ITERATIONS=8"),
            "x: 8 y: 64 z: 32 / x: 32 y: 4 z: 1");
  const v1::Problem add = sample("vector_add.t1.json", {"CudaKernel.cu", "ArgumentData.bin"}).value_or(v1::Problem());
  EXPECT_EQ(geometry(add, "multiply_block_size=128"), "x: 8192 y: 1 z: 1 / x: 128 y: 1 z: 1");
  const v1::Kernel::Buffer& result = add.custom().definition().buffers(2);
  float tenth = 0;
  std::memcpy(&tenth, &artifacts.get(result.expected().artifact())[10 * sizeof tenth], sizeof tenth);
  EXPECT_EQ(tenth, 23);
  EXPECT_EQ(result.atol(), 0.1);
}

}  // namespace
}  // namespace warptune::spec
