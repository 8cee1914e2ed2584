#include "server/lookup/renewal.h"

#include <spdlog/spdlog.h>

#include "kernels/catalog/devices.h"

namespace warptune::server {

std::jthread renew_in_background(Store& store, const Devices& devices) {
  return std::jthread([&store, &devices](const std::stop_token& stop) {
    try {
      store.mend_derived_rows(stop);
      std::vector<v1::Device> all = store.devices();
      all.insert(all.end(), kernels::built_in_devices().begin(), kernels::built_in_devices().end());
      for (const v1::Device& device : all) {
        while (!stop.stop_requested() && store.renew_ready_answers(devices.describe(device.name()).value_or(device))) {
        }
      }
    } catch (const std::exception& error) {
      spdlog::warn("cannot plan the stored results ahead, so lookups are slower: {}", error.what());
    }
  });
}

}  // namespace warptune::server
