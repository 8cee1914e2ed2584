// The first page: the devices, how the own kernels fare on one of them, and what needs attention.
#include <algorithm>
#include <array>
#include <functional>

#include "server/web/listing.h"
#include "server/web/rows.h"

namespace warptune::server::web {
namespace {

constexpr size_t kShownOfEachKind = 5;
constexpr int kMissesShown = 10;

/// Of the entries that have this figure. A mean would follow the few problems on which the library is very slow.
Json median_of(const Listing& listing, double Entry::* figure) {
  std::vector<double> values;
  for (const Entry* entry : listing) {
    if (entry->*figure > 0) values.push_back(entry->*figure);
  }
  std::ranges::sort(values);
  const size_t count = values.size();
  return {{"count", count}, {"median", count == 0 ? Json() : Json((values[(count - 1) / 2] + values[count / 2]) / 2)}};
}

Json spread_of_ratios(const Listing& listing) {
  constexpr std::array kEdges{0.8, 0.9, 0.95, 1.0, 1.05, 1.1, 1.25, 1.5, 2.0};
  std::array<int, kEdges.size() + 1> counts{};
  for (const Entry* entry : listing) {
    if (entry->ratio > 0) ++counts[std::ranges::upper_bound(kEdges, entry->ratio) - kEdges.begin()];
  }
  return {{"edges", kEdges}, {"counts", counts}};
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
  for (Json& each : view["devices"]) each["results"] = counts[each["name"].get_ref<const std::string&>()];

  const std::vector<std::string> choices = devices_with_results(*entries);
  const std::string device = chosen_device(choices, query);
  view["choices"] = choices;
  view["device"] = device;
  Listing listing = filtered(*entries, query);
  std::erase_if(listing, [&](const Entry* entry) { return entry->result.device() != device; });
  view["results"] = listing.size();
  view["stale"] = std::ranges::count_if(listing, &Entry::is_due);
  view["shipped"] = std::ranges::count_if(listing, [](const Entry* entry) { return entry->result.shipped(); });

  // Stale times are not pooled with current ones.
  Listing pooled = listing;
  const bool are_all_stale = !listing.empty() && std::ranges::all_of(listing, &Entry::is_due);
  if (!are_all_stale) std::erase_if(pooled, std::mem_fn(&Entry::is_due));
  const auto has_chained_times = [](const Entry* entry) { return is_chained(entry->result); };
  if (!std::ranges::all_of(pooled, has_chained_times)) std::erase_if(pooled, has_chained_times);
  view["are_all_stale"] = are_all_stale;
  view["ratio"] = median_of(pooled, &Entry::ratio);
  view["share_of_limit"] = median_of(pooled, &Entry::share_of_limit);
  view["spread"] = spread_of_ratios(pooled);

  std::erase_if(listing, [](const Entry* entry) { return !entry->loses; });
  view["losing"] = listing.size();
  view["losers"] = sorted_rows(listing, "ratio", 0, kShownOfEachKind);
  view["misses"] = Json::array();
  for (const Miss& miss : site.service.store().misses.most_frequent(kMissesShown))
    view["misses"].push_back({{"problem", miss.problem}, {"device", miss.device}, {"count", miss.count}});
  return view;
}

}  // namespace warptune::server::web
