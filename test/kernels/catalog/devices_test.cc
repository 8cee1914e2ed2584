#include "kernels/catalog/devices.h"

#include <gmock/gmock.h>

#include "core/base/gpu_models.h"

namespace warptune::kernels {
namespace {

TEST(DeviceNames, AnAliasInAnyCaseGivesTheModel) {
  EXPECT_EQ(canonical_device_name("H100"), "h100-sxm");
  EXPECT_EQ(canonical_device_name("h200"), "h200-sxm");
  EXPECT_EQ(canonical_device_name("Abacus"), "abacus");
  EXPECT_THAT(aliases_of("h100-sxm"), testing::ElementsAre("h100"));
  EXPECT_THAT(aliases_of("abacus"), testing::IsEmpty());
}

TEST(DeviceNames, ARealGpuGetsTheNameOfItsBuiltInDescription) {
  for (const v1::Device& device : built_in_devices()) {
    EXPECT_EQ(gpu_model_name(device.product(), device.sm_count()), device.name());
  }
}

TEST(DeviceNames, AnyOtherHasItsSmCountInItsName) {
  EXPECT_EQ(gpu_model_name("NVIDIA H100 80GB HBM3", 60), "h100-sxm-60sm");
  EXPECT_EQ(gpu_model_name("NVIDIA GeForce RTX 4090 (Laptop)", 76), "geforce-rtx-4090-laptop-76sm");
}

}  // namespace
}  // namespace warptune::kernels
