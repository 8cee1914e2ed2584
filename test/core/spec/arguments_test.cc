// The arguments of Hopper's kernels: tensor maps, structs, strides, integers at launch, and tensors that vary.
#include <fmt/core.h>

#include <cstring>

#include "core/base/files.h"
#include "core/spec/files/spec.h"
#include "kernels/catalog/catalog.h"
#include "kernels/jit/cubin_cache.h"
#include "test/built_in_device.h"
#include "test/scratch_folder.h"
#include "test/throws_error.h"

namespace warptune::spec {
namespace {

using testing::ElementsAre;

class ArgumentsTest : public testing::Test {
 protected:
  /// `arguments` follow the output y.
  kernels::Plan plan(const std::string& arguments, const std::string& config = "", const std::string& keys = "") {
    EXPECT_FALSE(write_atomically(folder / "k.cu", source));
    EXPECT_FALSE(write_atomically(folder / "k.toml", fmt::format(R"(
        source = "k.cu"
        kernel = "k"
        grid = [4, 6, 2]
        block = 32
        parameters = {{ TILE = [16, 64], T = ["float", "__nv_bfloat16"] }}
        arguments = [{{ name = "y", type = "f32", shape = 8, reference = "1" }}, {}]
        {})",
                                                                 arguments, keys)));
    const Spec spec = read_spec(folder / "k.toml");
    for (const auto& entry : spec.artifacts) artifacts.put(entry.second);
    const v1::Problem problem = problems_of(spec, "").front();
    return kernels::make_plan(problem, device, kernels::complete(problem, device, "", config));
  }

  v1::KernelStep step(const std::string& arguments, const std::string& config = "", const std::string& keys = "") {
    return plan(arguments, config, keys).launch.steps(0).kernel();
  }

  v1::TensorMap last_map(const std::string& arguments, const std::string& config = "") {
    return step(arguments, config).patches().rbegin()->tensor_map();
  }

  std::string source;
  test::ScratchFolder folder;
  jit::Artifacts artifacts{folder / "artifacts"};
  v1::Device device = test::built_in("h100");
};

TEST_F(ArgumentsTest, AMapListsItsAxesAsCudaDoesAndItsBoxFollowsTheParameters) {
  const std::string x = "{ name = 'x', type = 'f16', shape = [3, 100, 200], box = [1, 'TILE', 64], swizzle = 128 }";
  const v1::TensorMap map = last_map(x, "TILE=64");
  EXPECT_THAT(map.extents(), ElementsAre(200, 100, 3));
  EXPECT_THAT(map.byte_strides(), ElementsAre(400, 40000));
  EXPECT_EQ(map.element_type(), 6);
  EXPECT_EQ(map.swizzle_bytes(), 128);
  EXPECT_EQ(map.base().tensor(), 1);
  EXPECT_THAT(map.box(), ElementsAre(64, 64, 1));
  EXPECT_THAT(last_map(x, "TILE=16").box(), ElementsAre(64, 16, 1));

  const v1::TensorMap by_columns =
      last_map("{ name = 'x', type = 'f32', shape = [100, 200], strides = [1, 104], box = [8, 32] }");
  EXPECT_THAT(by_columns.extents(), ElementsAre(100, 200));
  EXPECT_THAT(by_columns.byte_strides(), ElementsAre(416));
  EXPECT_THAT(by_columns.box(), ElementsAre(8, 32));

  const v1::TensorMap flat = last_map(x + ", { name = 'flat', tensor = 'x', type = 'u8', shape = 120000, box = 256 }");
  EXPECT_THAT(flat.extents(), ElementsAre(120000));
  EXPECT_EQ(flat.element_type(), 0);
  EXPECT_EQ(flat.base().tensor(), 1);
}

TEST_F(ArgumentsTest, AStructIsLaidOutAsTheCompilerDoes) {
  const std::string arguments = R"({ name = "s", fields = [
      { name = "flag", type = "i8", value = 5 },
      { name = "inner", fields = [{ name = "count", type = "i16", value = 7, range = [0, 9] },
                                  { name = "x", type = "f32", shape = 64 },
                                  { name = "last", type = "u8", value = 6 }] },
      { name = "scale", type = "f32", value = 0.5 },
      { name = "map", tensor = "x", box = 16 },
      { name = "work", scratch = 16 }] })";
  const v1::KernelStep planned = step(arguments);
  const auto offset = [&](int patch) { return planned.patches(patch).offset() - planned.parameter_offsets(1); };
  const auto offset_of_byte = [&](char value) {
    return planned.arguments().find(value) - planned.parameter_offsets(1);
  };
  source = fmt::format(R"(
      #include <cuda.h>
      struct S {{ char flag; struct {{ short count; float* x; char last; }} inner; float scale; CUtensorMap map; void* work; }};
      #define AT(field, offset) static_assert(__builtin_offsetof(S, field) == offset);
      AT(flag, {}) AT(inner.count, {}) AT(inner.x, {}) AT(inner.last, {}) AT(scale, {}) AT(map, {}) AT(work, {})
      static_assert(sizeof(S) == {});
      __global__ void k(float* y, const __grid_constant__ S s) {{}})",
                       offset_of_byte(5), offset(1), offset(2), offset_of_byte(6), offset(3), offset(4), offset(5),
                       planned.parameter_bytes(1));
  const jit::Source planned_source = plan(arguments, "", "compiler = 'nvcc'").sources.front();
  const jit::Cubin cubin = jit::compile(planned_source, artifacts.folder());
  EXPECT_EQ(cubin.defect, "") << cubin.log;
}

TEST_F(ArgumentsTest, AShapeAndATypeMayFollowAParameter) {
  const std::string arguments =
      "{ name = 'x', type = 'T', shape = ['128 // TILE', 4], strides = ['TILE', 1] }, "
      "{ name = 'one', type = 'T', value = 1 }";
  const v1::Launch launch = plan(arguments, "TILE=64,T=__nv_bfloat16").launch;
  EXPECT_EQ(launch.tensors(1).dtype(), v1::DATA_TYPE_BF16);
  EXPECT_THAT(launch.tensors(1).shape(), ElementsAre(2, 4));
  EXPECT_THAT(launch.tensors(1).strides(), ElementsAre(64, 1));
  EXPECT_EQ(launch.steps(0).kernel().arguments().substr(16), "\x80\x3F");
  EXPECT_THAT(plan(arguments, "TILE=16,T=float").launch.tensors(1).shape(), ElementsAre(8, 4));
}

TEST_F(ArgumentsTest, WhatAnOlderLauncherWouldOverlookRaisesTheLevel) {
  EXPECT_EQ(plan("", "", "cluster = 2").launch.level(), 2);
  const v1::Launch clustered = plan("", "", "cluster = [1, 3, 2]").launch;
  const v1::KernelStep& kernel = clustered.steps(0).kernel();
  EXPECT_THAT((std::array{kernel.cluster(), kernel.cluster_y(), kernel.cluster_z()}), ElementsAre(1, 3, 2));
  EXPECT_EQ(clustered.level(), 3);
  const v1::Launch counted = plan("{ name = 'n', type = 'i32', value = 3, range = [-2, 8] }").launch;
  EXPECT_EQ(counted.integers(0).ShortDebugString(), "least: -2 most: 8");
  EXPECT_EQ(counted.level(), 3);
}

TEST_F(ArgumentsTest, MistakesAreNamed) {
  const std::string x = "name = 'x', type = 'f32', shape = [64, 64], ";
  for (const auto& [argument, words] : std::initializer_list<std::pair<std::string, const char*>>{
           {x + "box = [8]", "2 axes, 2 strides and a box of 1"},
           {x + "box = [512, 8]", "an extent of the box is 512, and must be from 1 to 256"},
           {x + "box = [8, 3]", "a row of the box has 12 bytes"},
           {x + "box = [8, 64], swizzle = 128", "a row of the box has 256 bytes"},
           {x + "box = [8, 8], swizzle = 96", "must be 0, 32, 64 or 128"},
           {x + "box = [8, 8], strides = [65, 1]", "a stride has 260 bytes"},
           {x + "box = [8, 8], strides = [128, 2]", "one axis must have a stride of 1"},
           {x + "box = [8, 'TIEL']", "did you mean 'TILE'?"},
           {x + "swizzle = 32", "with no box"},
           {x + "strides = [32, 1]", "its elements share memory"},
           {x + "strides = [1]", "2 axes and 1 strides"},
           {x + "strides = [-64, 1]", "negative"},
           {"name = 'v', tensor = 'y', shape = 12, box = 4", "lie within its tensor"},
           {"name = 's', fields = []", "no fields"},
           {"name = 'n', type = 'i8', value = 1, range = [0, 200]", "n cannot be 200"},
           {"name = 'n', type = 'i32', value = 9, range = [0, 8]", "outside its range"},
           {"name = 'n', type = 'f32', value = 1, range = [0, 8]", "a float, which has no range"},
           {"name = 'z', type = 'f32', shape = 'TILE', access = 'out'", "cannot be compared with each other"}}) {
    EXPECT_THAT([&] { plan("{" + argument + "}"); }, test::throws_error(Code::kInvalidArgument, words)) << argument;
  }
  EXPECT_THAT([&] { plan("", "", "cluster = [1, 4]"); }, test::throws_error(Code::kInvalidArgument, "grid's y is 6"));
  EXPECT_THAT([&] { plan("", "", "cluster = [4, 3]"); }, test::throws_error(Code::kInvalidArgument, "has 12 blocks"));
  device = test::built_in("a100");
  EXPECT_THAT([&] { plan("{" + x + "box = [8, 8] }"); }, test::throws_error(Code::kInvalidArgument, "Hopper"));
}

}  // namespace
}  // namespace warptune::spec
