// One device's roofline, and its speed against one size.
#include <cmath>
#include <set>
#include <unordered_map>

#include "core/problem/operation.h"
#include "server/web/listing.h"
#include "server/web/rows.h"

namespace warptune::server::web {
namespace {

constexpr size_t kMostPoints = 300;
constexpr size_t kMostSeries = 100;

/// Points that would cover each other are left out: one is kept for each cell of a grid that is just coarse enough.
Listing thinned(Listing listing) {
  for (double cells_a_decade = 32; listing.size() > kMostPoints; cells_a_decade /= 2) {
    std::set<std::tuple<int64_t, int64_t, std::string_view>> taken;
    std::erase_if(listing, [&](const Entry* entry) {
      const auto cell = [&](double value) { return std::llround(std::log10(value) * cells_a_decade); };
      return !taken.emplace(cell(entry->tflops / entry->gb_per_s), cell(entry->tflops), entry->facts.operation).second;
    });
  }
  return listing;
}

Json roofline_of(Listing listing) {
  std::erase_if(listing, [](const Entry* entry) {
    return !(std::isnormal(entry->tflops) && entry->tflops > 0 && std::isnormal(entry->gb_per_s) &&
             entry->gb_per_s > 0);
  });
  Json points = Json::array();
  for (const Entry* entry : thinned(listing)) {
    points.push_back({{"problem", entry->result.problem()},
                      {"operation", entry->facts.operation},
                      {"intensity", entry->result.flops() / entry->result.bytes()},
                      {"tflops", entry->tflops},
                      {"stale", entry->result.stale()}});
  }
  return {{"points", points}, {"total", listing.size()}};
}

/// Problems that differ in one size alone, by their line with a star in its place. Chained times form series of
/// their own.
using Series = std::unordered_map<std::string, std::vector<std::pair<int64_t, const Entry*>>>;

Series series_along(const Listing& listing, const std::string& axis) {
  Series series;
  const std::string key = ' ' + axis + '=';
  for (const Entry* entry : listing) {
    const auto size = std::ranges::find(entry->facts.sizes, axis, &std::pair<std::string, int64_t>::first);
    std::string line = entry->result.problem();
    const size_t at = line.find(key);
    if (size == entry->facts.sizes.end() || size->second == 0 || at == std::string::npos) continue;
    const size_t start = at + key.size();
    line.replace(start, line.find(' ', start) - start, "*");
    series[is_chained(entry->result) ? line + " (chained)" : line].emplace_back(size->second, entry);
  }
  std::erase_if(series, [](const auto& one) { return one.second.size() < 2; });
  return series;
}

Json speed_against(const Listing& listing, const std::string& axis, const std::string& wanted) {
  Series series = series_along(listing, axis);
  std::vector<std::string> lines;
  for (const auto& [line, points] : series) lines.push_back(line);
  const auto rank = [&](const std::string& line) {
    return std::tuple(line != wanted, -std::ssize(series[line]), line);
  };
  std::ranges::sort(lines, {}, rank);
  lines.resize(std::min(lines.size(), kMostSeries));

  Json points = Json::array();
  if (!lines.empty()) {
    auto& chosen = series[lines.front()];
    std::ranges::sort(chosen);
    const size_t step = (chosen.size() + kMostPoints - 1) / kMostPoints;
    for (size_t i = 0; i < chosen.size(); i += step) {
      const auto& [size, entry] = chosen[i];
      points.push_back({{"size", size},
                        {"problem", entry->result.problem()},
                        {"stale", entry->result.stale()},
                        {"own_us", if_positive(entry->result.own().timing().median_us())},
                        {"own", if_positive(entry->tflops_of(entry->result.own()))},
                        {"library", if_positive(entry->tflops_of(library_of(entry->result)))}});
    }
  }
  return {{"axis", axis}, {"series", lines}, {"points", points}};
}

}  // namespace

Json charts_view(const Site& site, const Query& query) {
  const std::shared_ptr<const Entries> entries = site.index.current();
  const std::vector<std::string> devices = devices_with_results(*entries);
  if (devices.empty()) return {{"devices", devices}};
  const std::string device = chosen_device(devices, query);
  Listing listing;
  std::set<std::string_view> axes;
  for (const auto& entry : *entries) {
    if (entry->result.device() != device) continue;
    listing.push_back(entry.get());
    if (entry->facts.operation.empty() || !operation_named(entry->facts.operation).has_fixed_sizes) continue;
    for (const auto& [key, size] : entry->facts.sizes) axes.insert(key);
  }
  std::string axis = query.text("axis");
  if (axis.empty()) axis = axes.empty() || axes.contains("m") ? "m" : *axes.begin();
  return {{"devices", devices},
          {"device", device},
          {"description", message_as_json(site.service.devices().describe(device).value_or(v1::Device()))},
          {"roofline", roofline_of(listing)},
          {"stale", std::ranges::count_if(listing, [](const Entry* entry) { return entry->result.stale(); })},
          {"operations", operation_names()},
          {"axes", axes},
          {"speed", speed_against(listing, axis, query.text("series"))}};
}

}  // namespace warptune::server::web
