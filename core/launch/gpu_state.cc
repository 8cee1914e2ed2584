#include "core/launch/gpu_state.h"

#include <fmt/format.h>

#include <array>
#include <optional>

namespace warptune::launch {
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

}  // namespace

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

}  // namespace warptune::launch
