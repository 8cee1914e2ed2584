#include "tuner/bench/gpus.h"

#include <fmt/format.h>

#include <array>
#include <optional>

#include "core/base/gpu_models.h"
#include "core/launch/driver.h"

namespace warptune::tuner {
namespace {

/// Empty if NVML is not installed or does not start.
const std::optional<SharedLibrary>& nvml_library() {
  static const auto kLibrary = []() -> std::optional<SharedLibrary> {
    try {
      const SharedLibrary library({"libnvidia-ml.so.1"}, "NVML", "install the NVIDIA driver");
      return library.function<int()>("nvmlInit_v2")() == 0 ? std::optional(library) : std::nullopt;
    } catch (const Error&) {
      return std::nullopt;
    }
  }();
  return kLibrary;
}

/// Whether a call of NVML succeeds. Its header is in neither the runtime's nor NVRTC's package.
template <class... Arguments>
bool nvml(const char* name, Arguments... arguments) {
  return nvml_library() && nvml_library()->function<int(Arguments...)>(name)(arguments...) == 0;
}

/// The driver's release, or failing that the CUDA version that it supports.
std::string driver_version() {
  std::array<char, 80> text{};
  if (nvml("nvmlSystemGetDriverVersion", text.data(), unsigned{text.size()})) return text.data();
  int version = 0;
  WARPTUNE_CUDA(cuDriverGetVersion, &version);
  return fmt::format("cuda {}.{}", version / 1000, version % 1000 / 10);
}

std::string uuid_of(CUdevice device) {
  CUuuid uuid{};
  WARPTUNE_CUDA(cuDeviceGetUuid, &uuid, device);
  std::string text = "GPU";
  for (int i = 0; const char byte : uuid.bytes) {
    text += fmt::format("{}{:02x}", i % 2 == 0 && i != 2 && i <= 10 ? "-" : "", static_cast<unsigned char>(byte));
    ++i;
  }
  return text;
}

}  // namespace

Gpu describe_gpu(int ordinal) {
  CUdevice handle = 0;
  WARPTUNE_CUDA(cuDeviceGet, &handle, ordinal);
  const auto attribute = [handle](CUdevice_attribute which) {
    int value = 0;
    WARPTUNE_CUDA(cuDeviceGetAttribute, &value, which, handle);
    return value;
  };
  std::array<char, 256> product{};
  size_t memory_bytes = 0;
  WARPTUNE_CUDA(cuDeviceGetName, product.data(), product.size(), handle);
  WARPTUNE_CUDA(cuDeviceTotalMem, &memory_bytes, handle);

  v1::Device device;
  device.set_product(product.data());
  device.set_sm_count(attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT));
  device.set_name(gpu_model_name(device.product(), device.sm_count()));
  device.set_architecture(10 * attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
                          attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR));
  device.set_shared_bytes_per_block(attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN));
  device.set_shared_bytes_per_sm(attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR));
  device.set_l2_bytes(attribute(CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE));
  device.set_memory_bytes(static_cast<int64_t>(memory_bytes));
  device.set_sm_clock_mhz(attribute(CU_DEVICE_ATTRIBUTE_CLOCK_RATE) / 1000);
  // Two transfers a clock, which is in kHz.
  device.set_memory_gb_per_s(2e-6 * attribute(CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE) *
                             attribute(CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH) / 8);
  device.set_driver(driver_version());
  return {ordinal, uuid_of(handle), device};
}

std::vector<Gpu> list_gpus() {
  int count = 0;
  WARPTUNE_CUDA(cuDeviceGetCount, &count);
  std::vector<Gpu> gpus;
  gpus.reserve(count);
  for (int ordinal = 0; ordinal < count; ++ordinal) gpus.push_back(describe_gpu(ordinal));
  return gpus;
}

double read_energy(const std::string& uuid) {
  void* device = nullptr;
  unsigned long long millijoules = 0;
  if (!nvml("nvmlDeviceGetHandleByUUID", uuid.c_str(), &device) ||
      !nvml("nvmlDeviceGetTotalEnergyConsumption", device, &millijoules)) {
    throw Error(Code::kFailedPrecondition, "NVML does not report this GPU's energy; leave --objective out");
  }
  return static_cast<double>(millijoules) / 1e3;
}

v1::Conditions read_conditions(const std::string& uuid) {
  constexpr int kSmClock = 1, kMemoryClock = 2, kDieSensor = 0;
  v1::Conditions conditions;
  void* device = nullptr;
  if (!nvml("nvmlDeviceGetHandleByUUID", uuid.c_str(), &device)) return conditions;
  unsigned value = 0;
  if (nvml("nvmlDeviceGetClockInfo", device, kSmClock, &value)) conditions.set_sm_clock_mhz(value);
  if (nvml("nvmlDeviceGetClockInfo", device, kMemoryClock, &value)) conditions.set_memory_clock_mhz(value);
  if (nvml("nvmlDeviceGetEnforcedPowerLimit", device, &value)) conditions.set_power_limit_w(value / 1000);
  if (nvml("nvmlDeviceGetTemperature", device, kDieSensor, &value)) conditions.set_temperature_c(value);
  // The power cap is left out: any large product reaches it.
  constexpr unsigned long long kSlowdown = 0x8, kHot = 0x20, kTooHot = 0x40, kPowerBrake = 0x80;
  unsigned long long reasons = 0;
  if (nvml("nvmlDeviceGetCurrentClocksThrottleReasons", device, &reasons))
    conditions.set_throttled((reasons & (kSlowdown | kHot | kTooHot | kPowerBrake)) != 0);
  return conditions;
}

}  // namespace warptune::tuner
