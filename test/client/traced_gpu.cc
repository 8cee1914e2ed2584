// With fake_driver.cc, a driver and a CUPTI whose GPU runs what a test says. test_bench.py builds it against CUPTI's
// own header, so that the places of the records' fields are NVIDIA's and not ours.
#include <cupti_activity.h>

#include <cstdlib>
#include <cstring>
#include <fstream>
#include <string>
#include <vector>

#include "test/driver_export.h"

namespace warptune::test {
namespace {

CUpti_BuffersCallbackRequestFunc lend_buffer;
CUpti_BuffersCallbackCompleteFunc read_buffer;
bool is_enabled[CUPTI_ACTIVITY_KIND_COUNT];
std::vector<std::string> records;
constexpr size_t kRecordBytes = 512;
double now_ns = 1e9;
uint64_t watched[2];
int sweeps = 0;

double setting(const char* name, double fallback) {
  const char* value = std::getenv(name);
  return value != nullptr ? std::atof(value) : fallback;
}

template <class Record>
void trace(CUpti_ActivityKind kind, double start_ns, double end_ns, int device) {
  Record record{};
  record.kind = kind;
  record.start = (now_ns + start_ns) / setting("FAKE_NS_IN_TICK", 1);
  record.end = (now_ns + end_ns) / setting("FAKE_NS_IN_TICK", 1);
  record.deviceId = device;
  record.contextId = record.streamId = 7;
  if (is_enabled[kind]) records.emplace_back(reinterpret_cast<const char*>(&record), sizeof record);
}

}  // namespace

/// The times count from the last synchronization. `kind` is 'k' for a kernel, 'c' for a copy and 's' for a memset.
WARPTUNE_EXPORT(run_on_gpu, char kind, double start_us, double end_us, int device) {
  const double start = 1e3 * start_us, end = 1e3 * end_us;
  if (kind == 'k') trace<CUpti_ActivityKernel9>(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, start, end, device);
  if (kind == 'c') trace<CUpti_ActivityMemcpy5>(CUPTI_ACTIVITY_KIND_MEMCPY, start, end, device);
  if (kind == 's') trace<CUpti_ActivityMemset4>(CUPTI_ACTIVITY_KIND_MEMSET, start, end, device);
  return sweeps;
}

WARPTUNE_EXPORT(cuDeviceGetUuid_v2) { return CUDA_SUCCESS; }
WARPTUNE_EXPORT(cuCtxGetCurrent, intptr_t* context) { return give(context, intptr_t{1}); }
WARPTUNE_EXPORT(cuCtxGetDevice, int* device) { return give(device, 0); }
WARPTUNE_EXPORT(cuCtxSynchronize) { return give(&now_ns, now_ns + 1e7); }
WARPTUNE_EXPORT(cuMemAlloc_v2, uint64_t** memory) { return give(memory, +watched); }
WARPTUNE_EXPORT(cuMemFree_v2) { return CUDA_SUCCESS; }
WARPTUNE_EXPORT(cuModuleUnload) { return CUDA_SUCCESS; }
WARPTUNE_EXPORT(cuModuleLoadData, intptr_t* module, const char* image) {
  std::ofstream(std::getenv("FAKE_MODULE_FILE")) << image;
  return give(module, intptr_t{1});
}
WARPTUNE_EXPORT(cuModuleGetFunction, const char** function, void*, const char* name) { return give(function, name); }
WARPTUNE_EXPORT(cuMemcpyDtoH_v2, void* to, const void* from, size_t bytes) {
  std::memcpy(to, from, bytes);
  return CUDA_SUCCESS;
}
WARPTUNE_EXPORT(cuLaunchKernel, const char* function, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,
                unsigned, void*, uint64_t** parameters) {
  const bool is_watch = std::strcmp(function, "watch") == 0;
  watched[0] = *parameters[1];
  watched[1] = setting("FAKE_GAP_NS", 32);
  sweeps += is_watch ? 0 : 1;
  fake_run_on_gpu('k', 0, is_watch ? 2 + watched[0] / 1e3 : 40, 0);
  return CUDA_SUCCESS;
}

WARPTUNE_EXPORT(cuptiGetResultString, int, const char** text) { return give(text, "it is taken"); }
WARPTUNE_EXPORT(cuptiActivityEnable, int kind) { return give(&is_enabled[kind], true); }
WARPTUNE_EXPORT(cuptiActivityDisable, int kind) { return give(&is_enabled[kind], false); }
WARPTUNE_EXPORT(cuptiActivityRegisterCallbacks, decltype(lend_buffer) lend, decltype(read_buffer) read) {
  lend_buffer = lend;
  read_buffer = read;
  return setting("FAKE_PROFILER", 0) != 0 ? CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED : CUPTI_SUCCESS;
}
WARPTUNE_EXPORT(cuptiActivityFlushAll) {
  while (!records.empty()) {
    uint8_t* buffer = nullptr;
    size_t bytes = 0, most_records = 0, used = 0;
    lend_buffer(&buffer, &bytes, &most_records);
    for (; !records.empty() && used + kRecordBytes <= bytes; used += kRecordBytes, records.pop_back())
      std::memcpy(buffer + used, records.back().data(), records.back().size());
    read_buffer(nullptr, 0, buffer, bytes, used);
  }
  return CUPTI_SUCCESS;
}
WARPTUNE_EXPORT(cuptiActivityGetNextRecord, uint8_t* buffer, size_t used, uint8_t** record) {
  *record = *record == nullptr ? buffer : *record + kRecordBytes;
  return *record < buffer + used ? CUPTI_SUCCESS : CUPTI_ERROR_MAX_LIMIT_REACHED;
}

}  // namespace warptune::test
