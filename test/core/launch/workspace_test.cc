// The launcher's memory and streams, against a stand-in for the driver.
#include <gmock/gmock.h>

#include <array>
#include <bit>
#include <chrono>
#include <thread>

#include "core/launch/launcher.h"
#include "core/launch/workspace.h"
#include "core/problem/problem.h"
#include "test/core/launch/memory_driver.h"
#include "test/throws_error.h"

namespace warptune::launch {
namespace {

using test::throws_error;
using testing::ElementsAre;
using testing::SizeIs;

void* handle(uintptr_t value) { return std::bit_cast<void*>(value); }

/// One kernel, whose parameter is the address of its scratch. The parameter says whether the GPU has memory pools.
class Workspaces : public testing::TestWithParam<bool> {
 protected:
  Workspaces() {
    static uint64_t contexts = 0;
    gpu = {.context_id = ++contexts, .has_memory_pools = GetParam(), .captured_stream = ~uintptr_t{0}};
    *launch.mutable_tensors() = parse_problem("gemm m=8 n=8 k=8 dtype=f16").tensors();
    launch.set_output("d");
    launch.set_scratch_bytes(1 << 20);
    launch.set_counter_bytes(256);
    kernel.set_arguments(std::string(8, '\0'));
    kernel.add_parameter_offsets(0);
    kernel.add_patches()->mutable_address()->set_workspace(v1::Address::WORKSPACE_SCRATCH);
  }

  test::QueuedKernel run_on(uintptr_t stream, Arguments arguments = {}) {
    arguments.tensors = tensors;
    arguments.stream = handle(stream);
    Launcher(launch, [](const std::string& key) { return key; }).run(arguments);
    return gpu.kernels.back();
  }

  void begin_capture(uintptr_t stream) {
    gpu.captured_stream = stream;
    ++gpu.capture_id;
  }

  test::FakeGpu& gpu = test::fake_gpu();
  v1::Launch launch;
  v1::KernelStep& kernel = *launch.add_steps()->mutable_kernel();
  std::array<void*, 3> tensors{handle(0x1000), handle(0x2000), handle(0x3000)};
};

TEST_P(Workspaces, StreamsThatComeAndGoShareOne) {
  for (uintptr_t stream = 1; stream <= 101; ++stream) run_on(stream);
  EXPECT_THAT(gpu.allocations, SizeIs(1));
}

TEST_P(Workspaces, BusyStreamsHaveOneEachUntilTheyHaveLainIdle) {
  gpu.busy_streams = {1, 2, 3};
  const std::set scratches = {run_on(1).first_parameter, run_on(2).first_parameter, run_on(3).first_parameter};
  EXPECT_THAT(scratches, SizeIs(3));
  run_on(2);
  EXPECT_THAT(gpu.allocations, SizeIs(3));

  gpu.busy_streams = {3};
  std::this_thread::sleep_for(std::chrono::milliseconds(1100));
  run_on(4);
  EXPECT_THAT(gpu.allocations, SizeIs(2));
  EXPECT_THAT(gpu.stream_of_event, SizeIs(2));
}

TEST_P(Workspaces, IdleOnesCanBeFreedAtOnce) {
  gpu.busy_streams = {1};
  run_on(1);
  run_on(2);
  free_idle_workspaces(gpu.context_id);
  EXPECT_THAT(gpu.allocations, SizeIs(1));
}

TEST_P(Workspaces, ALargerOneReplacesAnIdleOne) {
  run_on(1);
  launch.set_scratch_bytes(100 << 20);
  run_on(1);
  EXPECT_THAT(gpu.allocations, ElementsAre(testing::Pair(testing::_, testing::Ge(100 << 20))));
}

TEST_P(Workspaces, ACallersScratchLeavesOnlyTheCounters) {
  EXPECT_EQ(run_on(1, {.workspace = handle(1 << 30), .workspace_bytes = 1 << 20}).first_parameter, 1 << 30);
  EXPECT_THAT(gpu.allocations, ElementsAre(testing::Pair(testing::_, testing::Lt(1 << 16))));
}

TEST_P(Workspaces, AGraphKeepsItsOwnUntilItIsGone) {
  const uintptr_t eager = run_on(1).first_parameter;
  begin_capture(1);
  const uintptr_t captured = run_on(1).first_parameter;
  EXPECT_NE(captured, eager);
  EXPECT_EQ(run_on(1).first_parameter, captured);
  begin_capture(1);
  EXPECT_NE(run_on(1).first_parameter, captured);

  gpu.captured_stream = 9;
  EXPECT_EQ(run_on(1).first_parameter, eager);
  EXPECT_THAT(gpu.allocations, SizeIs(3));
  for (const auto& destroy : gpu.graph_destructors) destroy();
  run_on(1);
  EXPECT_THAT(gpu.allocations, SizeIs(1));
}

TEST_P(Workspaces, InAGraphALaunchIsDependentOnlyAfterOneOfOurs) {
  kernel.set_dependent_launch(true);
  EXPECT_TRUE(run_on(1).is_dependent);
  begin_capture(1);
  gpu.last_node = 1000 * gpu.context_id;
  EXPECT_FALSE(run_on(1).is_dependent);
  EXPECT_TRUE(run_on(1).is_dependent);

  ++gpu.last_node;  // Another library's kernel.
  *launch.add_steps()->mutable_kernel() = v1::KernelStep(kernel);
  EXPECT_TRUE(run_on(1).is_dependent);
  EXPECT_FALSE(gpu.kernels.rbegin()[1].is_dependent);
}

TEST_P(Workspaces, LaunchesThatMayOverlapDoNotShareASymbol) {
  launch.clear_scratch_bytes();
  launch.clear_counter_bytes();
  kernel.add_symbols()->mutable_from()->set_tensor(0);
  gpu.busy_streams = {1, 2};
  const uintptr_t first = run_on(1).module, second = run_on(2).module;
  EXPECT_NE(first, second);
  EXPECT_EQ(run_on(1).module, first);
  begin_capture(1);
  EXPECT_THAT(run_on(1).module, testing::Not(testing::AnyOf(first, second)));
}

TEST_P(Workspaces, ALaunchThatLacksMemoryQueuesNothing) {
  v1::KernelStep& second = *launch.add_steps()->mutable_kernel() = kernel;
  second.set_cubin("another");
  gpu.modules_that_fit = 1;
  EXPECT_THAT([&] { run_on(1); }, throws_error(Code::kResourceExhausted, "cuModuleLoadData"));
  EXPECT_THAT(gpu.kernels, SizeIs(0));
}

TEST_P(Workspaces, ALaunchKeepsInOrderWithOtherStreams) {
  const std::array before{handle(2), handle(3)};
  const std::array after{handle(3)};
  run_on(1, {.streams_before = before, .streams_after = after});
  EXPECT_THAT(gpu.order, ElementsAre("1 waits for 2", "1 waits for 3", "kernel on 1", "3 waits for 1"));

  gpu.order.clear();
  begin_capture(1);
  run_on(1, {.streams_before = before, .streams_after = after});
  EXPECT_THAT(gpu.order, ElementsAre("kernel on 1"));
}

TEST_P(Workspaces, ALaunchIsNotLeftOutOfTheGraphThatMakesItsInput) {
  const std::array before{handle(2)};
  begin_capture(2);
  EXPECT_THAT([&] { run_on(1, {.streams_before = before}); }, throws_error(Code::kInvalidArgument, "being captured"));
  EXPECT_THAT(gpu.kernels, SizeIs(0));
}

TEST_P(Workspaces, OnlyACaptureTakesMemoryThatAGraphHasYetToAllocate) {
  gpu.unmapped_addresses = {0x1000, 0x2000, 0x3000};
  EXPECT_THAT([&] { run_on(1); }, throws_error(Code::kInvalidArgument, "a is not in a GPU's memory"));
  begin_capture(1);
  run_on(1);
  EXPECT_THAT(gpu.kernels, SizeIs(1));

  alignas(16) static std::array<char, 128> on_host;
  tensors[1] = on_host.data();
  gpu.unmapped_addresses.insert(std::bit_cast<uintptr_t>(tensors[1]));
  EXPECT_THAT([&] { run_on(1); }, throws_error(Code::kInvalidArgument, "b is not in a GPU's memory"));
}

INSTANTIATE_TEST_SUITE_P(MemoryPools, Workspaces, testing::Bool());

}  // namespace
}  // namespace warptune::launch
