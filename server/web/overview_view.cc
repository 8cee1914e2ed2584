// The first page: the devices, how the own kernels fare against the library, and what needs attention.
#include <array>
#include <cmath>

#include "server/web/listing.h"
#include "server/web/rows.h"

namespace warptune::server::web {
namespace {

constexpr size_t kShownOfEachKind = 5;
constexpr int kMissesShown = 10;

Json spread_of_ratios(const Listing& listing) {
  constexpr std::array kEdges{0.8, 0.9, 0.95, 1.0, 1.05, 1.1, 1.25, 1.5, 2.0};
  std::array<int, kEdges.size() + 1> counts{};
  double log_sum = 0;
  int raced = 0;
  for (const Entry* entry : listing) {
    if (!(entry->ratio > 0)) continue;
    ++counts[std::ranges::upper_bound(kEdges, entry->ratio) - kEdges.begin()];
    log_sum += std::log(entry->ratio);
    ++raced;
  }
  return {{"edges", kEdges},
          {"counts", counts},
          {"raced", raced},
          {"geomean", if_positive(raced > 0 ? std::exp(log_sum / raced) : 0)}};
}

}  // namespace

Json devices_view(const Site& site, const Query& /*query*/) {
  const v1::ListDevicesResponse listing = site.service.list_devices({});
  Json devices = Json::array();
  for (const auto& entry : listing.devices()) {
    Json device = message_as_json(entry.device());
    device["gpus"] = entry.gpu_count();
    device["is_default"] = entry.is_default();
    devices.push_back(std::move(device));
  }
  return {{"devices", devices},
          {"recordings", site.service.devices().archive().names()},
          {"no_gpu_reason", listing.no_gpu_reason()}};
}

Json overview_view(const Site& site, const Query& query) {
  Json view = devices_view(site, query);
  const std::shared_ptr<const Entries> entries = site.index.current();
  std::map<std::string_view, int> counts;
  for (const auto& entry : *entries) ++counts[entry->result.device()];
  for (Json& device : view["devices"]) device["results"] = counts[device["name"].get_ref<const std::string&>()];

  Listing listing = filtered(*entries, query);
  view["results"] = listing.size();
  view["stale"] = std::ranges::count_if(listing, &Entry::is_due);
  view["shipped"] = std::ranges::count_if(listing, [](const Entry* entry) { return entry->result.shipped(); });
  view["spread"] = spread_of_ratios(listing);

  std::erase_if(listing, [](const Entry* entry) { return !entry->loses; });
  view["losing"] = listing.size();
  view["losers"] = sorted_rows(listing, "ratio", 0, kShownOfEachKind);
  view["misses"] = Json::array();
  for (const Miss& miss : site.service.store().misses.most_frequent(kMissesShown))
    view["misses"].push_back({{"problem", miss.problem}, {"device", miss.device}, {"count", miss.count}});
  return view;
}

}  // namespace warptune::server::web
