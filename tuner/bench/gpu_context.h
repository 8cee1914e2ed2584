// A GPU as the bench uses it: a context, a stream, memory, and the bench's own kernels.
#pragma once

#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "core/launch/driver.h"
#include "kernels/jit/compiler.h"
#include "warptune/v1/results.pb.h"

namespace warptune::tuner {

/// Owns one of the driver's handles.
template <class Handle>
using DriverHandle = std::unique_ptr<std::remove_pointer_t<Handle>, CUresult (*)(Handle)>;

class DeviceBuffer {
 public:
  DeviceBuffer() = default;
  /// Throws kResourceExhausted.
  explicit DeviceBuffer(int64_t bytes);

  template <class T = char>
  [[nodiscard]] T* data() const {
    return static_cast<T*>(memory_.get());
  }
  [[nodiscard]] int64_t bytes() const { return bytes_; }
  [[nodiscard]] std::span<char> span() const { return {data(), static_cast<size_t>(bytes_)}; }

 private:
  DriverHandle<void*> memory_{nullptr, nullptr};
  int64_t bytes_ = 0;
};

/// Only the thread that made it may use it. All work is queued on its one stream.
class GpuContext {
 public:
  GpuContext(int ordinal, jit::Compiler& compiler);

  [[nodiscard]] const v1::Device& device() const { return device_; }
  [[nodiscard]] unsigned long long context_id() const { return context_.id(); }
  [[nodiscard]] CUstream stream() const { return stream_.get(); }
  [[nodiscard]] static int64_t free_bytes();

  /// The launcher's counters pass from launch to launch, and a faulty candidate may have left them dirty.
  void discard_counters() const;

  /// Queues a kernel of common_source.
  template <class Arguments>
  void run(const char* entry, int64_t blocks, Arguments arguments) {
    start(common_, entry, blocks, &arguments);
  }
  template <class Arguments>
  void run(const jit::Source& source, const char* entry, int64_t blocks, Arguments arguments) {
    start(load(source), entry, blocks, &arguments);
  }

  /// The number of blocks for a kernel whose threads stride over `items`.
  [[nodiscard]] int64_t blocks_for(int64_t items) const;

  /// Queues a kernel that adds a hash of the memory to *sum. It leaves out a last part of less than 16 bytes.
  void add_checksum(std::span<const char> memory, unsigned long long* sum);
  /// Waits for the stream, and returns the sum of those hashes of the regions.
  unsigned long long checksum_of(const std::vector<std::span<const char>>& regions);

  void set_bytes(void* to, unsigned char value, int64_t bytes) const;
  void upload(void* to, const void* from, size_t bytes) const;
  void copy(void* to, const void* from, size_t bytes) const;
  /// This and fetch() wait for the stream.
  void download(void* to, const void* from, size_t bytes) const;
  template <class T>
  [[nodiscard]] T fetch(const T* on_device) const {
    T value{};
    download(&value, on_device, sizeof value);
    return value;
  }

 private:
  CUmodule load(const jit::Source& source);
  void start(CUmodule module, const char* entry, int64_t blocks, void* arguments) const;

  jit::Compiler& compiler_;
  v1::Device device_;
  launch::ContextScope context_;
  DriverHandle<CUstream> stream_{nullptr, nullptr};
  std::map<std::string, DriverHandle<CUmodule>> modules_;
  CUmodule common_;
  DeviceBuffer checksum_{sizeof(unsigned long long)};
};

}  // namespace warptune::tuner
