// What the launcher refuses before it calls the driver.
#include "core/launch/launcher.h"

#include <gmock/gmock.h>

#include <vector>

#include <random>
#include <set>

#include "core/launch/overlap.h"
#include "core/problem/dtype.h"
#include "core/problem/problem.h"
#include "test/throws_error.h"

namespace warptune::launch {
namespace {

using test::throws_error;

void* address(uintptr_t value) { return reinterpret_cast<void*>(value); }

/// A launch of one made-up kernel. The addresses are made up as well, so no call here may reach a GPU.
class Launching : public testing::Test {
 protected:
  static constexpr uintptr_t kA = 0x10000, kB = 0x20000, kD = 0x30000, kTensorBytes = 64 * 64 * 2;

  Launching() {
    launch.set_level(1);
    launch.set_output("d");
    kernel.set_cubin("key");
    kernel.set_entry("kernel");
    kernel.set_arguments(std::string(128, '\0'));
    set_problem("");
  }

  void set_problem(const std::string& keys) {
    const v1::Problem problem = parse_problem("gemm m=64 n=64 k=64 dtype=f16 " + keys);
    *launch.mutable_tensors() = problem.tensors();
    *launch.mutable_scalars() = problem.scalars();
    launch.set_inplace(problem.inplace());
  }

  Launcher make() {
    return {launch, [this](const std::string& key) { return fetched.emplace_back(key); }};
  }
  auto making() {
    return [this] { make(); };
  }

  auto running(const std::vector<uintptr_t>& addresses, uintptr_t workspace = 0, size_t workspace_bytes = 0) {
    return [=, this] {
      std::vector<void*> tensors;
      for (const uintptr_t each : addresses) tensors.push_back(address(each));
      make().run({.tensors = tensors, .workspace = address(workspace), .workspace_bytes = workspace_bytes});
    };
  }

  /// The workspace is checked last, so a refusal of it shows that the tensors were accepted.
  void expect_accepted(const std::vector<uintptr_t>& addresses) {
    EXPECT_THAT(running(addresses, 1), throws_error(Code::kInvalidArgument, "the workspace"));
  }

  v1::Launch launch;
  v1::KernelStep& kernel = *launch.add_steps()->mutable_kernel();
  std::vector<std::string> fetched;
};

TEST_F(Launching, FetchesItsCubinsAtOnce) {
  make();
  EXPECT_THAT(fetched, testing::ElementsAre("key"));
}

TEST_F(Launching, RefusesALevelAboveItsOwn) {
  EXPECT_TRUE(capabilities(false).library_versions().empty());
  launch.set_level(capabilities(false).launcher_level() + 1);
  EXPECT_THAT(making(), throws_error(Code::kFailedPrecondition, "update the client"));
}

TEST_F(Launching, RefusesAnotherVersionOfALibrary) {
  launch.add_steps()->mutable_library()->set_version(7);
  EXPECT_THAT(making(), throws_error(Code::kFailedPrecondition, "needs cuBLASLt 7"));
}

TEST_F(Launching, RefusesALaunchWithNoOutput) {
  launch.set_output("e");
  EXPECT_THAT(making(), throws_error(Code::kInternal, "no output"));
}

TEST_F(Launching, RefusesAPatchThatReachesOutside) {
  const auto malformed = throws_error(Code::kInternal, "malformed");
  v1::Patch& patch = *kernel.add_patches();
  patch.set_offset(120);
  patch.mutable_address()->set_tensor(2);
  EXPECT_NO_THROW(make());
  patch.set_offset(121);
  EXPECT_THAT(making(), malformed);

  patch.set_offset(0);
  patch.mutable_address()->set_tensor(3);
  EXPECT_THAT(making(), malformed);
  patch.set_scalar(0);
  EXPECT_THAT(making(), malformed);

  patch.mutable_tensor_map()->add_extents(64);
  EXPECT_THAT(making(), malformed);
  patch.mutable_tensor_map()->add_box(64);
  EXPECT_NO_THROW(make());
  patch.set_offset(64);
  EXPECT_THAT(making(), malformed);
}

TEST_F(Launching, RefusesArgumentsThatDoNotFitAKernel) {
  kernel.add_parameter_offsets(128);
  EXPECT_THAT(making(), throws_error(Code::kInternal, "malformed"));
  kernel.set_arguments(std::string(1 << 16, '\0'));
  EXPECT_THAT(making(), throws_error(Code::kInternal, "malformed"));
}

TEST_F(Launching, CountsTensorsAndScalars) {
  EXPECT_THAT(running({kA, kB}), throws_error(Code::kInvalidArgument, "takes 3 tensors and 0 scalars, not 2 and 0"));
  set_problem("epilogue='alpha * acc'");
  EXPECT_THAT(running({kA, kB, kD}), throws_error(Code::kInvalidArgument, "1 scalars, not 3 and 0"));
}

TEST_F(Launching, AnIntegerMustBeWholeAndInItsRange) {
  launch.clear_steps();
  launch.add_scalars("count");
  v1::Launch::Integer& integer = *launch.add_integers();
  integer.set_least(-1);
  integer.set_most(8);
  const auto run_with = [&](double count) { make().run({.tensors = std::array<void*, 3>{}, .scalars = {&count, 1}}); };
  EXPECT_NO_THROW(run_with(-1));
  EXPECT_NO_THROW(run_with(8));
  for (const double count : {-2.0, 9.0, 0.5, std::nan("")})
    EXPECT_THAT([&] { run_with(count); }, throws_error(Code::kInvalidArgument, "whole numbers from -1 to 8")) << count;
}

TEST_F(Launching, AnEmptyProblemNeedsNeitherMemoryNorAGpu) {
  launch.clear_steps();
  EXPECT_NO_THROW(running({0, 0, 0})());
}

TEST_F(Launching, RefusesANullPointer) {
  EXPECT_THAT(running({kA, 0, kD}), throws_error(Code::kInvalidArgument, "b is a null pointer"));
}

TEST_F(Launching, AlignmentMustBeAsTheProblemSays) {
  EXPECT_THAT(running({kA + 2, kB, kD}), throws_error(Code::kInvalidArgument, "a.offset"));
  set_problem("a.offset=1");
  expect_accepted({kA + 2, kB, kD});
  EXPECT_THAT(running({kA, kB, kD}), throws_error(Code::kInvalidArgument, "a.offset"));
}

TEST_F(Launching, OnlyTheOutputMustNotOverlap) {
  for (const uintptr_t b : {kD, kD - kTensorBytes + 16, kD + kTensorBytes - 16}) {
    EXPECT_THAT(running({kA, b, kD}), throws_error(Code::kInvalidArgument, "b overlaps the output d"));
  }
  expect_accepted({kD - kTensorBytes, kD + kTensorBytes, kD});
  expect_accepted({kA, kA, kD});
}

TEST_F(Launching, ColumnSlicesOfOneMatrixMayInterleave) {
  set_problem("a.strides=128x1 d.strides=128x1");
  expect_accepted({kD + 128, kB, kD});
  EXPECT_THAT(running({kD, kB, kD}), throws_error(Code::kInvalidArgument, "a overlaps"));
  for (const uintptr_t a : {kD + 256, kD - 256, kD + 112, kD + 144, kD - 16})
    EXPECT_THAT(running({a, kB, kD}), throws_error(Code::kInvalidArgument, "a overlaps")) << a - kD;
}

TEST_F(Launching, LongViewsThatShareAFewElementsAreRefused) {
  const auto set_views = [&](const std::string& words) {
    *launch.mutable_tensors() = parse_problem("elementwise dtype=f16 expr=x " + words).tensors();
    launch.set_output("out");
  };
  set_views("shape=4096x8 out.strides=8200x1 x.strides=8192x1");
  EXPECT_THAT(running({kD, kD + 128}), throws_error(Code::kInvalidArgument, "x overlaps the output"));
  EXPECT_THAT(running({kD + 128, kD}), throws_error(Code::kInvalidArgument, "x overlaps the output"));

  // These never meet, since one lies in the even multiples of 16 bytes and the other in the odd ones.
  set_views("shape=4096x8 out.strides=8208x1 x.strides=8192x1");
  expect_accepted({kD, kD + 16});
  set_views("shape=4000000x8 out.strides=8208x1 x.strides=8192x1");
  EXPECT_THAT(running({kD, kD + 16}), throws_error(Code::kInvalidArgument, "may overlap"));
}

TEST_F(Launching, NothingMayOverlapAnyOutputOfACustomKernel) {
  launch.add_outputs("d");
  expect_accepted({kA, kA, kD});
  EXPECT_THAT(running({kD + 16, kB, kD}), throws_error(Code::kInvalidArgument, "a overlaps the output d"));
  launch.add_outputs("b");
  EXPECT_THAT(running({kA, kA, kD}), throws_error(Code::kInvalidArgument, "a overlaps the output b"));
  EXPECT_THAT(running({kA, kD, kD}), throws_error(Code::kInvalidArgument, "b overlaps the output d"));
}

TEST(Overlap, AgreesWithListingTheBytes) {
  std::mt19937 random(1);
  const auto below = [&](int limit) { return static_cast<int64_t>(random() % limit); };
  int shared = 0;
  for (int round = 0; round < 2000; ++round) {
    std::array<v1::Tensor, 2> tensors;
    const int64_t distance = below(120) - 60;
    std::array<std::set<int64_t>, 2> bytes{{{0}, {distance}}};
    for (int n = 0; n < 2; ++n) {
      const auto widen = [&](int64_t count, int64_t step) {
        for (const int64_t byte : std::set(bytes[n]))
          for (int64_t i = 1; i < count; ++i) bytes[n].insert(byte + i * step);
      };
      tensors[n].set_dtype(parse_dtype(below(2) == 0 ? "i8" : "f16"));
      const int64_t element = dtype_bytes(tensors[n].dtype());
      widen(element, 1);
      for (int64_t axis = below(4); axis > 0; --axis) {
        tensors[n].add_shape(1 + below(4));
        tensors[n].add_strides(below(20));
        widen(*tensors[n].shape().rbegin(), *tensors[n].strides().rbegin() * element);
      }
    }
    const bool wanted = std::ranges::any_of(bytes[0], [&](int64_t byte) { return bytes[1].contains(byte); });
    ASSERT_EQ(overlap_of(tensors[0], tensors[1], distance), wanted ? Overlap::kSome : Overlap::kNone) << round;
    shared += wanted ? 1 : 0;
  }
  EXPECT_GT(shared, 50);
}

TEST_F(Launching, AnInplaceTensorMustBeTheOutput) {
  set_problem("epilogue='acc + c' inplace=c");
  expect_accepted({kA, kB, kD, kD});
  EXPECT_THAT(running({kA, kB, kD, 2 * kD}), throws_error(Code::kInvalidArgument, "c and d must be one tensor"));
}

TEST_F(Launching, ACallersWorkspaceMustBeLargeEnoughAndAligned) {
  launch.set_scratch_bytes(1024);
  EXPECT_THAT(running({kA, kB, kD}, 2 * kD, 1023), throws_error(Code::kInvalidArgument, "needs 1024"));
  EXPECT_THAT(running({kA, kB, kD}, 2 * kD + 128, 1024), throws_error(Code::kInvalidArgument, "multiple of 256"));
  EXPECT_THAT(running({kA, kB, kD}, kB - 512, 1024), throws_error(Code::kInvalidArgument, "workspace overlaps b"));
}

}  // namespace
}  // namespace warptune::launch
