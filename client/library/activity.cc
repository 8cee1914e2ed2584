// CUPTI is declared by hand, since its header is in neither the runtime's package nor NVRTC's.
#include "client/library/activity.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdlib>
#include <cstring>
#include <mutex>
#include <utility>

#include "core/base/cuda_folders.h"
#include "core/base/fail.h"
#include "core/base/shared_library.h"

namespace warptune::client {
namespace {

/// The values of CUpti_ActivityKind for copies, memsets, kernels, and copies between GPUs.
constexpr uint32_t kKernelKind = 10;
constexpr std::array<uint32_t, 4> kKinds = {1, 2, kKernelKind, 22};

constexpr uint32_t kEvenUnfinished = 1;

std::atomic<bool> is_recording = false;
std::mutex delivered_mutex;
std::vector<Activity> delivered;

const SharedLibrary& cupti_library() {
  static const SharedLibrary kLibrary =
      open_for_driver("libcupti", "CUPTI", "nvidia-cuda-cupti", "set WARPTUNE_CUDA to a toolkit's extras/CUPTI",
                      pytorch_cuda_folders());
  return kLibrary;
}

template <class... Arguments>
int try_cupti(const char* name, Arguments... arguments) {
  return cupti_library().function<int(Arguments...)>(name)(arguments...);
}

template <class... Arguments>
void cupti(const char* name, Arguments... arguments) {
  const int result = try_cupti(name, arguments...);
  if (result == 0) return;
  const char* text = "an unknown error";
  try_cupti("cuptiGetResultString", result, &text);
  fail(Code::kFailedPrecondition, "{} gave {}; if a profiler or a debugger is attached, run without it", name, text);
}

void lend_buffer(uint8_t** buffer, size_t* bytes, size_t* most_records) {
  constexpr size_t kBytes = 1 << 18;
  *buffer = static_cast<uint8_t*>(std::calloc(kBytes, 1));
  *bytes = *buffer == nullptr ? 0 : kBytes;
  *most_records = 0;
}

/// These fields have had their places in every version of their records.
void read_buffer(void* /*context*/, uint32_t /*stream*/, uint8_t* buffer, size_t /*bytes*/, size_t used) {
  const std::lock_guard lock(delivered_mutex);
  for (const char* record = nullptr; try_cupti("cuptiActivityGetNextRecord", buffer, used, &record) == 0;) {
    const auto field = [&]<class Value>(Value value, size_t offset) {
      std::memcpy(&value, record + offset, sizeof value);
      return value;
    };
    if (const uint32_t kind = field(uint32_t{}, 0); std::ranges::count(kKinds, kind) > 0)
      delivered.push_back(
          {field(uint64_t{}, 16), field(uint64_t{}, 24), field(uint32_t{}, kind == kKernelKind ? 40 : 32)});
  }
  std::free(buffer);
}

void stop_recording() {
  for (const uint32_t kind : kKinds) try_cupti("cuptiActivityDisable", kind);
  try_cupti("cuptiActivityFlushAll", kEvenUnfinished);
  is_recording = false;
}

}  // namespace

ActivityRecorder::ActivityRecorder() {
  cupti_library();
  if (is_recording.exchange(true))
    fail(Code::kFailedPrecondition, "another benchmark is running in this process; run one at a time");
  try {
    cupti("cuptiActivityRegisterCallbacks", &lend_buffer, &read_buffer);
    for (const uint32_t kind : kKinds) cupti("cuptiActivityEnable", kind);
  } catch (const Error&) {
    stop_recording();
    throw;
  }
}

ActivityRecorder::~ActivityRecorder() { stop_recording(); }

// NOLINTNEXTLINE(readability-convert-member-functions-to-static): it needs the recording that this object stands for.
std::vector<Activity> ActivityRecorder::take() {
  cupti("cuptiActivityFlushAll", kEvenUnfinished);
  const std::lock_guard lock(delivered_mutex);
  return std::exchange(delivered, {});
}

}  // namespace warptune::client
