#pragma once

#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "server/base/host.h"
#include "server/store/store.h"

namespace warptune::server {

/// What a probe for GPUs found.
struct GpuList {
  std::vector<tuner::Gpu> gpus;
  std::string no_gpu_reason;
};

/// The GPUs that this server may use. A probe starts a process and the driver, so its answer is kept in the database
/// for as long as the host's key holds. Thread-safe.
class Inventory {
 public:
  /// `allowed` has the ordinals to keep, or is empty for all.
  Inventory(const Host& host, Store& store, std::vector<int> allowed);

  /// The last answer, even from before a restart. Null if there is none. Never probes, and never waits for a probe.
  [[nodiscard]] std::shared_ptr<const GpuList> known() const;

  /// The last answer. Probes only if there is none.
  std::shared_ptr<const GpuList> any();

  /// An answer from this run of the server.
  std::shared_ptr<const GpuList> fresh();

 private:
  void publish(const StoredProbe& probe);

  const Host& host_;
  Store& store_;
  const std::vector<int> allowed_;

  std::mutex probe_mutex_;
  bool probed_ = false;

  mutable std::mutex list_mutex_;
  std::shared_ptr<const GpuList> list_;
};

}  // namespace warptune::server
