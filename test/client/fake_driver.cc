// A driver with one GPU that can only be asked about. The FAKE_ variables say what it answers.
#include <cuda.h>

#include <cstdlib>
#include <cstring>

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
  const int architecture = setting("FAKE_ARCHITECTURE", 86);
  if (which == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) return answer(value, architecture / 10);
  return answer(value, which == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR ? architecture % 10 : 64);
}
// NOLINTEND(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
