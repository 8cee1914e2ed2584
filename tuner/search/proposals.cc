#include "tuner/search/proposals.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "core/base/fail.h"
#include "core/problem/custom/custom.h"
#include "tuner/search/method.h"

namespace warptune::tuner {
namespace {

/// The configurations as points of a space that has an axis for each key. A key that one lacks has an empty value.
struct ListedSpace {
  explicit ListedSpace(const google::protobuf::RepeatedPtrField<std::string>& configs) {
    constexpr size_t kMostKeys = 128;
    std::vector<std::map<std::string, std::string>> settings;
    std::map<std::string, std::map<std::string, int>> indices;
    for (const std::string& config : configs) {
      const auto items = split_config(config);
      for (const auto& entry : settings.emplace_back(items.begin(), items.end())) indices[entry.first];
      if (indices.size() > kMostKeys)
        fail(Code::kInvalidArgument, "the configurations have more than {} keys", kMostKeys);
    }
    values.resize(indices.size());
    for (std::map<std::string, std::string>& own : settings) {
      strategy::Point& point = points.emplace_back();
      for (auto& [key, known] : indices) {
        const auto [entry, is_new] = known.try_emplace(own[key], std::ssize(known));
        if (is_new) values[point.size()].push_back(spec::Value::read(own[key]));
        point.push_back(entry->second);
      }
    }
  }

  std::vector<std::vector<spec::Value>> values;
  std::vector<strategy::Point> points;
};

}  // namespace

v1::ProposeConfigsResponse propose_configs(const v1::ProposeConfigsRequest& request) {
  constexpr int kMostConfigs = 100'000, kMostProposals = 256;
  if (request.configs().empty() || request.configs_size() > kMostConfigs || request.count() < 1 ||
      request.count() > kMostProposals)
    fail(Code::kInvalidArgument, "give 1 to {} configurations, and ask for 1 to {}", kMostConfigs, kMostProposals);
  const ListedSpace space(request.configs());
  std::map<strategy::Point, int> positions;
  strategy::Domain domain{.axes = axes_of(space.values),
                          .allows = [&](const strategy::Point& point) { return positions.contains(point); }};
  for (int n = 0; const strategy::Point& point : space.points) {
    if (positions.emplace(point, n++).second) domain.listed.push_back(point);
  }
  const auto optimizer = strategy::make_optimizer(strategy::Strategy::kGuided, std::move(domain),
                                                  request.times_us_size(), {space.points.front()});
  for (const auto& [point, position] : positions) {
    const auto tried = request.times_us().find(request.configs(position));
    if (tried != request.times_us().end())
      optimizer->tell(point,
                      tried->second > 0 && std::isfinite(tried->second) ? std::optional(tried->second) : std::nullopt);
  }
  v1::ProposeConfigsResponse response;
  for (std::optional<strategy::Point> point; response.configs_size() < request.count() && (point = optimizer->ask());)
    response.add_configs(request.configs(positions.at(*point)));
  return response;
}

}  // namespace warptune::tuner
