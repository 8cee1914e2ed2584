#include "server/devices/inventory.h"

#include <spdlog/spdlog.h>

#include <algorithm>

#include "warptune/error.h"

namespace warptune::server {

Inventory::Inventory(const Host& host, Store& store, std::vector<int> allowed)
    : host_(host), store_(store), allowed_(std::move(allowed)) {
  if (host_.key.empty()) return;
  if (const std::optional<StoredProbe> stored = store_.devices.probe(host_.key)) publish(*stored);
}

std::shared_ptr<const GpuList> Inventory::known() const {
  const std::lock_guard lock(list_mutex_);
  return list_;
}

std::shared_ptr<const GpuList> Inventory::any() {
  std::shared_ptr<const GpuList> gpu_list = known();
  return gpu_list ? gpu_list : fresh();
}

std::shared_ptr<const GpuList> Inventory::fresh() {
  const std::lock_guard lock(probe_mutex_);
  if (probed_) return known();
  StoredProbe probe;
  bool conclusive = true;
  try {
    for (const tuner::Gpu& gpu : host_.probe_gpus()) {
      spdlog::info("GPU {}: {} ({}), driver {}", gpu.ordinal, gpu.device.name(), gpu.device.product(),
                   gpu.device.driver());
      probe.gpus.push_back({gpu.ordinal, gpu.uuid, gpu.device});
    }
  } catch (const Error& error) {
    probe.no_gpu_reason = error.what();
    conclusive = error.code() == Code::kFailedPrecondition;  // A probe that broke down is tried again next time.
    spdlog::info("no GPU: {}", error.what());
  }
  if (conclusive) store_.devices.put_probe(host_.key, probe);
  probed_ = conclusive;
  publish(probe);
  return known();
}

void Inventory::publish(const StoredProbe& probe) {
  GpuList gpu_list{.no_gpu_reason = probe.no_gpu_reason};
  for (const auto& [ordinal, uuid, device] : probe.gpus) {
    if (allowed_.empty() || std::ranges::count(allowed_, ordinal) > 0) gpu_list.gpus.push_back({ordinal, uuid, device});
  }
  if (gpu_list.gpus.empty() && !probe.gpus.empty()) {
    gpu_list.no_gpu_reason =
        fmt::format("--gpus names none of this host's GPUs, which are 0 to {}", probe.gpus.size() - 1);
  }
  const std::lock_guard lock(list_mutex_);
  list_ = std::make_shared<const GpuList>(std::move(gpu_list));
}

}  // namespace warptune::server
