// Which device a request means.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "server/base/options.h"
#include "server/devices/inventory.h"
#include "server/store/store.h"
#include "tuner/replay/archive.h"

namespace warptune::server {

struct Target {
  v1::Device device;
  bool assumed = false;                               ///< Nobody named it, and there is no GPU to go by.
  std::shared_ptr<const tuner::Recording> recording;  ///< Set when a recording stands in for the GPU.
};

/// Throws kResourceExhausted if the problem is larger than the device's memory.
void check_fits_memory(const v1::Problem& problem, const v1::Device& device);

/// Thread-safe. Its arguments must outlive it.
class Devices {
 public:
  /// Throws kInvalidArgument or kNotFound if the options name a device or a recording that does not exist.
  Devices(const Options& options, const Host& host, Store& store, const std::vector<tuner::Recording>& winners);

  /// For a lookup: it probes for GPUs only if it needs to and has no answer from this boot.
  /// Throws kNotFound for an unknown name, and kInvalidArgument if the two names contradict each other.
  Target resolve(std::string_view device, std::string_view replay);

  /// For a job: unless it is replayed, the GPUs have been probed in this run of the server.
  Target resolve_for_job(std::string_view device, std::string_view replay);

  v1::ListDevicesResponse list();

  /// Empty if the device is not known to be here.
  [[nodiscard]] std::string driver_of(std::string_view device) const;

  /// What was seen on a GPU comes before what is built in.
  [[nodiscard]] std::optional<v1::Device> describe(const std::string& name) const;

  Inventory& inventory() { return inventory_; }
  [[nodiscard]] const tuner::Archive& archive() const { return archive_; }

 private:
  [[nodiscard]] std::optional<Target> replayed(std::string_view device, std::string_view replay) const;
  Target named(std::string_view name);
  Target default_target();
  [[nodiscard]] std::map<std::string, v1::Device> all() const;

  Store& store_;
  const std::vector<tuner::Recording>& winners_;
  Inventory inventory_;
  tuner::Archive archive_;
  std::string default_device_;
  std::string default_replay_;
};

}  // namespace warptune::server
