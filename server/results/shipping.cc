#include "server/results/shipping.h"

#include <limits>

#include "core/base/fail.h"
#include "core/base/output_file.h"
#include "kernels/catalog/devices.h"
#include "server/devices/devices.h"
#include "server/store/store.h"
#include "tuner/replay/recording.h"

namespace warptune::server {

std::vector<std::filesystem::path> write_shipped(const std::filesystem::path& database, std::string_view device,
                                                 const std::filesystem::path& folder) {
  constexpr int kAll = std::numeric_limits<int>::max();
  const Store store(database, Store::Access::kRead);
  const std::string name = device.empty() ? store.devices.last_tuned() : kernels::canonical_device_name(device);
  const std::optional<v1::Device> description = store.devices.find(name);

  tuner::Recording recording;
  if (description && !is_replayed(name)) {
    recording.device = *description;
    for (const v1::Result& result : store.searches.current("", name, 0, kAll).items) {
      if (result.problem().starts_with("custom ") || result.objective() == v1::OBJECTIVE_ENERGY) continue;
      if (store.checks.later_failure(result, result.own()) || store.checks.later_failure(result, result.library()))
        continue;
      recording.searches.push_back({.result = result, .trials = store.searches.trials(result.id(), 0, kAll).items});
    }
  }
  if (recording.searches.empty()) {
    fail(Code::kFailedPrecondition, "{} has no results that were measured on {}; tune on one first", database.string(),
         name.empty() || is_replayed(name) ? "a real GPU" : name);
  }
  const std::filesystem::path searches = folder / (name + ".recording"), winners = folder / (name + ".winners");
  std::error_code ignored;  // The writes fail as well then.
  std::filesystem::create_directories(folder, ignored);
  write_output(searches, tuner::format_recording(recording));
  write_output(winners, tuner::format_winners(recording));
  return {searches, winners};
}

}  // namespace warptune::server
