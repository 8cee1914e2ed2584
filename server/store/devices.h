// The descriptions of devices, and the GPUs that the last probe found.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "server/base/recent.h"
#include "server/store/database.h"
#include "warptune/v1/results.pb.h"

namespace warptune::server {

struct StoredProbe {
  struct Entry {
    int ordinal = 0;
    std::string uuid;
    v1::Device device;
  };

  std::vector<Entry> gpus;
  std::string no_gpu_reason;
};

class DeviceStore {
 public:
  explicit DeviceStore(Database& database) : database_(database) {}

  void put(const v1::Device& device);
  /// Every lookup asks this, so the answer is cached until this object stores a device.
  [[nodiscard]] std::optional<v1::Device> find(const std::string& name) const;
  [[nodiscard]] std::vector<v1::Device> all() const;

  /// The name of the real device that was tuned last, or empty.
  [[nodiscard]] std::string last_tuned() const;

  /// Replaces the previous probe, and stores its devices. It is valid while the host's key stays the same.
  void put_probe(std::string_view host_key, const StoredProbe& probe);
  [[nodiscard]] std::optional<StoredProbe> probe(std::string_view host_key) const;

 private:
  Database& database_;
  std::atomic<int64_t> version_ = 0;
  mutable Recent<std::optional<v1::Device>> found_{256};  // The key is the version and the name.
};

}  // namespace warptune::server
