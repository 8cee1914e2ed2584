// What can be asked of cuDNN, and what the launcher refuses, without a GPU.
#include <gmock/gmock.h>

#include <functional>

#include "core/launch/launcher.h"
#include "core/launch/vendor/cudnn_library.h"
#include "core/launch/vendor/libraries.h"
#include "core/problem/problem.h"
#include "test/throws_error.h"

namespace warptune::launch {
namespace {

constexpr std::string_view kPointConv = "conv n=1 c=1 k=1 size=1x1 filter=1 dtype=f16";

/// For a version of cuDNN that does not exist.
v1::Launch point_conv_launch() {
  v1::Launch launch;
  *launch.mutable_tensors() = parse_problem(kPointConv).tensors();
  launch.set_output("y");
  v1::LibraryStep& step = *launch.add_steps()->mutable_library();
  step.set_version(7);
  v1::CudnnStep& call = *step.mutable_cudnn();
  for (uint32_t index = 0; v1::CudnnStep::View * view : {call.mutable_x(), call.mutable_w(), call.mutable_y()}) {
    view->set_tensor(index++);
    view->mutable_extents()->Resize(4, 1);
    view->mutable_strides()->Resize(4, 1);
  }
  call.mutable_stride()->Resize(2, 1);
  call.mutable_pad()->Resize(2, 0);
  call.mutable_dilation()->Resize(2, 1);
  return launch;
}

TEST(CudnnStep, RefusesAnotherVersion) {
  EXPECT_THAT([] { Launcher(point_conv_launch(), nullptr); },
              test::throws_error(Code::kFailedPrecondition, "needs cuDNN 7"));
}

TEST(CudnnStep, RefusesAMalformedCall) {
  const std::vector<std::function<void(v1::CudnnStep&)>> faults = {
      [](auto& call) { call.mutable_w()->set_tensor(3); },
      [](auto& call) { call.mutable_y()->add_strides(1); },
      [](auto& call) { call.clear_pad(); },
      [](auto& call) { call.set_relu(true); },
      [](auto& call) { call.mutable_bias(); },
      [](auto& call) { call.set_pass(static_cast<v1::Conv::Pass>(3)); }};
  for (const auto& fault : faults) {
    v1::Launch launch = point_conv_launch();
    fault(*launch.mutable_steps(0)->mutable_library()->mutable_cudnn());
    EXPECT_THAT([&] { Launcher(launch, nullptr); }, test::throws_error(Code::kInternal, "malformed"));
  }
}

TEST(CudnnStep, IsACapabilityOnlyForAConvolution) {
  const auto lists_cudnn = [](bool libraries, std::string_view problem) {
    return capabilities(libraries, problem).library_versions().contains("cudnn");
  };
  EXPECT_FALSE(lists_cudnn(true, "gemm m=1 n=1 k=1 dtype=f16"));
  EXPECT_FALSE(lists_cudnn(true, "no problem"));
  EXPECT_FALSE(lists_cudnn(false, kPointConv));
  EXPECT_EQ(lists_cudnn(true, kPointConv), cudnn_version().has_value());
}

TEST(CudnnDescriptor, KeepsWhatIsSetAndReportsARefusal) {
  if (!cudnn_version()) GTEST_SKIP() << "it needs cuDNN 9";
  dnn::Descriptor tensor(CUDNN_BACKEND_TENSOR_DESCRIPTOR);
  EXPECT_THAT([&] { dnn::Descriptor(CUDNN_BACKEND_TENSOR_DESCRIPTOR).finalize(); },
              test::throws_error(Code::kInternal, "CUDNN_STATUS_BAD_PARAM"));
  const std::vector<int64_t> extents = {2, 8, 3, 5}, strides = {120, 1, 40, 8};
  tensor.set(CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_DATA_BFLOAT16)
      .set(CUDNN_ATTR_TENSOR_UNIQUE_ID, int64_t{9})
      .set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, int64_t{16});
  tensor.set_all(CUDNN_ATTR_TENSOR_DIMENSIONS, extents).set_all(CUDNN_ATTR_TENSOR_STRIDES, strides).finalize();
  EXPECT_EQ(tensor.get<int64_t>(CUDNN_ATTR_TENSOR_UNIQUE_ID), 9);
  EXPECT_EQ(tensor.get_all<int64_t>(CUDNN_ATTR_TENSOR_STRIDES, 8), strides);
}

}  // namespace
}  // namespace warptune::launch
