#include "server/devices/inventory.h"

#include <spdlog/spdlog.h>

#include <algorithm>

#include "warptune/error.h"

namespace warptune::server {

Inventory::Inventory(const Host& host, Store& store, std::vector<int> allowed)
    : host_(host), store_(store), allowed_(std::move(allowed)) {
  if (host_.key.empty()) return;
  if (std::optional<Census> stored = store_.census(host_.key)) publish(std::move(*stored));
}

std::shared_ptr<const Census> Inventory::known() const {
  const std::lock_guard lock(census_mutex_);
  return census_;
}

std::shared_ptr<const Census> Inventory::any() {
  std::shared_ptr<const Census> census = known();
  return census ? census : fresh();
}

std::shared_ptr<const Census> Inventory::fresh() {
  const std::lock_guard lock(probe_mutex_);
  if (probed_) return known();
  Census census;
  bool conclusive = true;
  try {
    census.gpus = host_.probe_gpus();
  } catch (const Error& error) {
    census.no_gpu_reason = error.what();
    conclusive = error.code() == Code::kFailedPrecondition;  // A probe that broke down is tried again next time.
    spdlog::info("no GPU: {}", error.what());
  }
  for (const tuner::Gpu& gpu : census.gpus) {
    spdlog::info("GPU {}: {} ({}), driver {}", gpu.ordinal, gpu.device.name(), gpu.device.product(),
                 gpu.device.driver());
  }
  if (conclusive) store_.put_census(host_.key, census);
  probed_ = conclusive;
  publish(std::move(census));
  return known();
}

void Inventory::publish(Census census) {
  if (const size_t present = census.gpus.size(); present > 0 && !allowed_.empty()) {
    std::erase_if(census.gpus, [&](const tuner::Gpu& gpu) { return std::ranges::count(allowed_, gpu.ordinal) == 0; });
    if (census.gpus.empty()) {
      census.no_gpu_reason = fmt::format("--gpus names none of this host's GPUs, which are 0 to {}", present - 1);
    }
  }
  const std::lock_guard lock(census_mutex_);
  census_ = std::make_shared<const Census>(std::move(census));
}

}  // namespace warptune::server
