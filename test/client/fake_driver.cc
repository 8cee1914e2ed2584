// A driver with one GPU that can only be asked about. The FAKE_ variables say what it answers.
#include <cuda.h>

#include <cstdlib>
#include <cstring>
#include <map>

namespace {

int setting(const char* name, int fallback) {
  const char* value = std::getenv(name);
  return value != nullptr ? std::atoi(value) : fallback;
}

template <class Value>
CUresult answer(Value* place, Value value) {
  *place = value;
  return CUDA_SUCCESS;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
CUresult cuInit(unsigned /*flags*/) {
  if (setting("FAKE_CRASH", 0) != 0) std::_Exit(EXIT_FAILURE);
  return static_cast<CUresult>(setting("FAKE_INIT", CUDA_SUCCESS));
}
CUresult cuDriverGetVersion(int* version) { return answer(version, setting("FAKE_CUDA", 13000)); }
CUresult cuGetErrorString(CUresult /*error*/, const char** text) { return answer(text, "a made-up fault"); }
CUresult cuDeviceGetCount(int* count) { return answer(count, 1); }
CUresult cuDeviceGet(CUdevice* device, int ordinal) { return answer(device, ordinal); }
CUresult cuDeviceTotalMem(size_t* bytes, CUdevice /*device*/) { return answer(bytes, size_t{24} << 30); }
CUresult cuDeviceGetUuid(CUuuid* uuid, CUdevice /*device*/) { return answer(uuid, CUuuid{}); }
CUresult cuDeviceGetName(char* name, int size, CUdevice /*device*/) {
  std::strncpy(name, "NVIDIA Fake", size - 1);
  return CUDA_SUCCESS;
}
CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute which, CUdevice /*device*/) {
  const int architecture = setting("FAKE_ARCHITECTURE", 86), shared_kib = architecture == 90 ? 228 : 100;
  const std::map<CUdevice_attribute, int> attributes = {
      {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, architecture / 10},
      {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, architecture % 10},
      {CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, setting("FAKE_SMS", 64)},
      {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR, shared_kib << 10},
      {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, (shared_kib - 1) << 10},
      {CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE, 50 << 20},
      {CU_DEVICE_ATTRIBUTE_CLOCK_RATE, 1'755'000},
      {CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE, 1'593'000},
      {CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH, 5120}};
  return answer(value, attributes.contains(which) ? attributes.at(which) : 0);
}
// NOLINTEND(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
