#include "server/devices/devices.h"

#include <algorithm>

#include "core/base/fail.h"
#include "core/problem/problem.h"
#include "kernels/catalog/devices.h"
#include "tuner/replay/replay_bench.h"

namespace warptune::server {
namespace {

constexpr std::string_view kLastResortDevice = "h100-sxm";

/// The canonical name, without the prefix of a replayed device.
std::string model_name(std::string_view device) {
  return kernels::canonical_device_name(device.substr(is_replayed(device) ? kReplayPrefix.size() : 0));
}

Target replay_target(std::shared_ptr<const tuner::Recording> recording) {
  return {.device = tuner::replay_device(*recording), .recording = std::move(recording)};
}

}  // namespace

void check_fits_memory(const v1::Problem& problem, const v1::Device& device) {
  constexpr double kGibibyte = 1 << 30;
  const int64_t bytes = footprint_bytes_of(problem);
  if (bytes <= device.memory_bytes()) return;
  fail(Code::kResourceExhausted, "the tensors of '{}' take {:.1f} GiB and {} has {:.1f} GiB; make the problem smaller",
       problem.text(), static_cast<double>(bytes) / kGibibyte, device.name(),
       static_cast<double>(device.memory_bytes()) / kGibibyte);
}

Devices::Devices(const Options& options, const Host& host, Store& store, const std::vector<tuner::Recording>& winners)
    : store_(store),
      winners_(winners),
      inventory_(host, store, options.gpus),
      archive_(host.shipped),
      default_device_(options.device),
      default_replay_(options.replay) {
  if (!options.recordings.empty()) archive_.add_folder(options.recordings);
  if (default_replay_.find('/') != std::string::npos || default_replay_.ends_with(".recording")) {
    default_replay_ = archive_.add_file(options.replay);
  }
  if (!default_device_.empty() || !default_replay_.empty()) resolve(default_device_, default_replay_);
}

Target Devices::resolve(std::string_view device, std::string_view replay) {
  if (std::optional<Target> target = replayed(device, replay)) return std::move(*target);
  if (device.empty()) device = default_device_;
  return device.empty() ? default_target() : named(device);
}

Target Devices::resolve_for_job(std::string_view device, std::string_view replay) {
  if (std::optional<Target> target = replayed(device, replay)) return std::move(*target);
  inventory_.fresh();
  return resolve(device, replay);
}

std::optional<Target> Devices::replayed(std::string_view device, std::string_view replay) const {
  const std::string_view name = replay.empty() ? default_replay_ : replay;
  if (name.empty()) return std::nullopt;
  std::shared_ptr<const tuner::Recording> recording = archive_.find(model_name(name));
  if (!recording) {
    const std::vector<std::string> known = archive_.names();
    fail(
        Code::kNotFound, "there is no recording named '{}'; {}", name,
        known.empty() ? "this build of warptune ships none" : fmt::format("--replay takes {}", fmt::join(known, ", ")));
  }
  if (device.empty() || model_name(device) == recording->device.name()) return replay_target(std::move(recording));
  if (replay.empty()) return std::nullopt;  // The device that a request names comes before the server's --replay.
  fail(Code::kInvalidArgument, "the recording '{}' is of {}, not of {}; leave --device out", replay,
       recording->device.name(), device);
}

Target Devices::named(std::string_view name) {
  std::string canonical = model_name(name);
  if (is_replayed(name)) {
    if (auto recording = archive_.find_for_device(canonical)) return replay_target(std::move(recording));
    canonical.insert(0, kReplayPrefix);
  }
  std::optional<v1::Device> device = describe(canonical);
  if (!device) {
    inventory_.any();  // It may be a GPU of this host that nobody has asked about yet.
    device = describe(canonical);
  }
  if (device) return {.device = std::move(*device)};
  std::vector<std::string> known;
  for (const auto& [known_name, description] : all()) known.push_back(known_name);
  fail(Code::kNotFound, "unknown device '{}'; --device takes {}", name, fmt::join(known, ", "));
}

Target Devices::default_target() {
  const std::shared_ptr<const GpuList> gpu_list = inventory_.any();
  if (!gpu_list->gpus.empty()) return {.device = gpu_list->gpus.front().device};
  std::string name = store_.devices.last_tuned();
  if (name.empty()) name = winners_.empty() ? kLastResortDevice : winners_.front().device.name();
  Target target = named(name);
  target.assumed = true;
  return target;
}

std::optional<v1::Device> Devices::describe(const std::string& name) const {
  if (std::optional<v1::Device> stored = store_.devices.find(name)) return stored;
  for (const v1::Device& device : kernels::built_in_devices()) {
    if (device.name() == name) return device;
  }
  for (const tuner::Recording& shipped : winners_) {
    if (shipped.device.name() == name) return shipped.device;
  }
  return std::nullopt;
}

std::map<std::string, v1::Device> Devices::all() const {
  std::map<std::string, v1::Device> devices;
  for (const v1::Device& device : store_.devices.all()) devices.try_emplace(device.name(), device);
  for (const v1::Device& device : kernels::built_in_devices()) devices.try_emplace(device.name(), device);
  for (const tuner::Recording& shipped : winners_) devices.try_emplace(shipped.device.name(), shipped.device);
  return devices;
}

std::string Devices::driver_of(std::string_view device) const {
  if (const std::shared_ptr<const GpuList> gpu_list = inventory_.known()) {
    for (const tuner::Gpu& gpu : gpu_list->gpus) {
      if (gpu.device.name() == device) return gpu.device.driver();
    }
  }
  return "";
}

v1::ListDevicesResponse Devices::list() {
  const std::shared_ptr<const GpuList> gpu_list = inventory_.fresh();
  const v1::Device default_device = resolve("", "").device;
  const std::vector<std::string> recorded = archive_.names();
  std::map<std::string, int64_t> result_counts = store_.searches.current_count_by_device();
  std::map<std::string, v1::Device> devices = all();
  devices.try_emplace(default_device.name(), default_device);

  v1::ListDevicesResponse response;
  response.set_no_gpu_reason(gpu_list->no_gpu_reason);
  for (const auto& [name, device] : devices) {
    v1::ListDevicesResponse::Entry& entry = *response.add_devices();
    *entry.mutable_device() = device;
    for (std::string& alias : kernels::aliases_of(name)) entry.add_aliases(std::move(alias));
    entry.set_gpu_count(static_cast<int32_t>(
        std::ranges::count(gpu_list->gpus, name, [](const tuner::Gpu& gpu) { return gpu.device.name(); })));
    entry.set_built_in(std::ranges::count(kernels::built_in_devices(), name, &v1::Device::name) > 0);
    entry.set_recorded(std::ranges::count(recorded, name) > 0);
    entry.set_result_count(result_counts[name]);
    entry.set_is_default(name == default_device.name());
  }
  return response;
}

}  // namespace warptune::server
