// The real bench, checker and search, on a simulated GPU.
#include <fmt/core.h>
#include <gtest/gtest.h>

#include <fstream>
#include <regex>
#include <sstream>

#include "core/base/process.h"
#include "core/problem/problem.h"
#include "kernels/catalog/least_time.h"
#include "kernels/jit/source_tree.h"
#include "test/scratch_folder.h"
#include "tuner/bench/gpu_bench.h"

namespace warptune::tuner {

/// Builds the checker's kernels and users' for the CPU. warptune's own kernels need a GPU, so they get a defect.
class HostCompiler final : public jit::Compiler {
 public:
  jit::PendingCubin request(const jit::Source& source, jit::Urgency /*urgency*/, std::stop_token /*stop*/) override {
    const std::string key = jit::key_of(source);
    std::shared_ptr<const jit::Cubin>& cubin = cubins_[key];
    if (!cubin) cubin = std::make_shared<const jit::Cubin>(compile(source, key));
    std::promise<std::shared_ptr<const jit::Cubin>> promise;
    promise.set_value(cubin);
    return promise.get_future().share();
  }

  [[nodiscard]] jit::Artifacts artifacts() const { return jit::Artifacts(folder_ / "artifacts"); }

 private:
  [[nodiscard]] jit::Cubin compile(const jit::Source& source, const std::string& key) const {
    const bool is_checker = source.text.find("namespace warptune::reference") != std::string::npos;
    const bool is_plugin = source.toolchain == jit::Toolchain::kPlugin;
    if (source.toolchain == jit::Toolchain::kOwn && !is_checker) return {.key = key, .defect = "it needs a GPU"};

    std::string text = source.text;
    if (is_checker) {
      const std::regex kernel(R"(__global__ (?:__launch_bounds__\S+ \S+ )?void (\w+))");
      text += "using namespace warptune::reference;\n";
      for (std::sregex_iterator at(source.text.begin(), source.text.end(), kernel), end; at != end; ++at)
        text += fmt::format("WARPTUNE_HOST_ENTRY({})\n", at->str(1));
    } else if (!is_plugin) {
      text += fmt::format("WARPTUNE_HOST_ENTRY({})\n", source.entry);
    }
    const std::string file = folder_ / (key + ".cc"), object = folder_ / (key + ".so");
    std::ofstream(file) << (is_plugin ? "" : "#include <device_code.h>\n") << text;
    std::filesystem::create_directories(artifacts().folder());
    const jit::SourceTree tree(source, artifacts());
    std::vector<std::string> command = {WARPTUNE_HOST_COMPILER,
                                        "-std=c++20",
                                        is_checker ? "-O1" : "-O0",
                                        "-w",
                                        "-shared",
                                        "-fPIC",
                                        "-Itest/tuner/simulated/include",
                                        file,
                                        "-o",
                                        object};
    command.insert(command.end(), tree.include_options().begin(), tree.include_options().end());
    const ProgramOutcome outcome = run_program(command);
    EXPECT_TRUE(outcome.succeeded) << outcome.output;
    std::ostringstream bytes;
    bytes << std::ifstream(object).rdbuf();
    return {.key = key, .image = is_plugin ? bytes.str() : object, .entry = source.entry};
  }

  test::ScratchFolder folder_;
  std::map<std::string, std::shared_ptr<const jit::Cubin>> cubins_;
};

class UnsoundTest : public testing::Test {
 public:
  static HostCompiler& compiler() {
    static HostCompiler instance;
    return instance;
  }
  static jit::Artifacts artifacts() { return compiler().artifacts(); }
  static Bench& bench() {
    static const auto kBench = make_gpu_bench(0, compiler(), artifacts());
    return *kBench;
  }
};

}  // namespace warptune::tuner

#include "test/unsound/argument_cases.h"
#include "test/unsound/cases.h"

namespace warptune::tuner {

TEST_F(UnsoundTest, ATimeBeyondTheGpusBandwidthFails) {
  // The simulated GPU moves 160 KB in the time of a launch and its separator.
  const std::string keys = R"(
      kernel = "plainly"
      grid = 1
      block = 64
      defines = {{ FLAW = 0 }}
      arguments = [
        {{ name = "out", type = "f32", shape = {0}, reference = "3 * x" }},
        {{ name = "x", type = "f32", shape = {0} }},
        {{ name = "n", type = "i32", value = {0} }},
      ])";
  EXPECT_THAT(search_spec("triple.cu", fmt::format(fmt::runtime(keys), 25000)).reasons[""],
              HasSubstr("it took 10 us, and this GPU needs at least 21.8 us for the problem, given its memory's"));
  EXPECT_TRUE(search_spec("triple.cu", fmt::format(fmt::runtime(keys), 20000)).result.has_own());
}

TEST_F(UnsoundTest, WhatAMaskMultipliesNeedNotBeRead) {
  const auto least_us = [](const std::string& expression) {
    const v1::Problem problem = parse_problem("elementwise shape=1000x1000 dtype=f32 " + expression);
    return kernels::least_time(problem, bench().device(), 0).us;
  };
  const double to_write = least_us("expr=1");
  EXPECT_EQ(least_us("expr='(j <= i) * x'"), to_write);
  EXPECT_EQ(least_us("expr='x * keep[i] + 1' keep.dtype=i8"), to_write);
  EXPECT_GE(least_us("expr='x * weight[i]'"), 2 * to_write);
}

}  // namespace warptune::tuner
