#include "server/lookup/neighbourhood.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "core/problem/problem.h"

namespace warptune::server {
namespace {

constexpr size_t kNeighboursOnEachSide = 2;
/// This distance is a factor of 20 in one size.
constexpr float kFarthestNeighbour = 3;
constexpr float kBucketsPerUnit = 32;

int bucket_of(const std::vector<float>& position) {
  return static_cast<int>(std::accumulate(position.begin(), position.end(), 0.0F) * kBucketsPerUnit);
}

}  // namespace

Neighbourhood::Neighbourhood(const Store& store, const Devices& devices, const Results& results)
    : store_(store), devices_(devices), results_(results) {}

// Of problems that differ only in strides or workspace, the latest stands for all.
void Neighbourhood::add(Buckets& buckets, const std::vector<float>& position, Member member) {
  Bucket& bucket = buckets[bucket_of(position)];
  const float* other = bucket.positions.data();
  for (size_t n = 0; n < bucket.members.size(); ++n, other += position.size()) {
    if (!std::equal(position.begin(), position.end(), other)) continue;
    if (member.result_id >= bucket.members[n].result_id) bucket.members[n] = std::move(member);
    return;
  }
  bucket.positions.insert(bucket.positions.end(), position.begin(), position.end());
  bucket.members.push_back(std::move(member));
}

std::vector<std::pair<float, Neighbourhood::Member*>> Neighbourhood::closest(Buckets& buckets,
                                                                             const std::vector<float>& position) {
  const int home = bucket_of(position);
  std::array<std::multimap<float, Member*>, 2> sides;
  std::array<float, 2> reach = {kFarthestNeighbour, kFarthestNeighbour};
  const auto scan = [&](Bucket& bucket) {
    const size_t axes = position.size();
    const float *own = position.data(), *other = bucket.positions.data();
    const float farthest = std::max(reach[0], reach[1]);
    for (Member& member : bucket.members) {
      float distance = 0, growth = 0;
      for (size_t axis = 0; axis < axes && distance < farthest; ++axis) {
        distance += std::abs(other[axis] - own[axis]);
        growth += other[axis] - own[axis];
      }
      other += axes;
      const size_t side = growth < 0 ? 0 : 1;
      if (distance >= reach[side]) continue;
      sides[side].emplace(distance, &member);
      if (sides[side].size() > kNeighboursOnEachSide) sides[side].erase(std::prev(sides[side].end()));
      if (sides[side].size() == kNeighboursOnEachSide) reach[side] = sides[side].rbegin()->first;
    }
  };
  const auto gap_to = [&](int bucket) { return static_cast<float>(std::abs(bucket - home) - 1) / kBucketsPerUnit; };
  const auto first_above = buckets.lower_bound(home);
  for (auto up = first_above; up != buckets.end() && gap_to(up->first) < reach[1]; ++up) scan(up->second);
  for (auto down = std::reverse_iterator(first_above); down != buckets.rend() && gap_to(down->first) < reach[0]; ++down)
    scan(down->second);
  sides[0].merge(sides[1]);
  return {sides[0].begin(), sides[0].end()};
}

Neighbourhood::Kind& Neighbourhood::current(const std::string& kind) {
  // A removed member may have stood for others, so the index starts afresh.
  if (const int64_t removals = store_.remover.version(); std::exchange(known_removals_, removals) != removals) {
    kinds_.clear();
    for (const v1::Result& result : results_.shipped()) {
      if (!result.has_own()) continue;
      const Place place = place_of(parse_problem(result.problem()));
      add(kinds_[place.kind].by_device[result.device()], place.position,
          {.problem = result.problem(), .shipped = &result});
    }
  }
  Kind& known = kinds_[kind];
  const int64_t version = store_.precomputed.version();
  if (known.store_version == version) return known;
  for (SummaryEntry& entry : store_.precomputed.summaries_since(kind, known.cursor)) {
    add(known.by_device[entry.device], entry.position,
        {std::move(entry.problem), entry.result_id, std::move(entry.brief)});
  }
  known.store_version = version;
  return known;
}

std::vector<Neighbour> Neighbourhood::among(Buckets& buckets, const std::string& device, const v1::Problem& problem,
                                            const Place& place) {
  std::vector<std::pair<float, Member*>> members = closest(buckets, place.position);
  // The problem's own result is left out: if it could be served, the lookup would have been exact.
  std::erase_if(members, [&](const auto& each) { return each.second->problem == problem.text(); });
  std::vector<Neighbour> found;
  for (const auto& [distance, member] : members)
    found.push_back({member->problem, device, member->result_id, distance});
  std::array<int64_t, 2 * kNeighboursOnEachSide> ids{};
  std::ranges::transform(found, ids.begin(), &Neighbour::result_id);
  const auto whole = is_surrounded(found) ? std::map<int64_t, std::string>() : store_.precomputed.summaries(ids);
  for (size_t n = 0; n < found.size(); ++n) {
    Member& member = *members[n].second;
    if (member.shipped != nullptr && member.brief.empty()) {
      const std::optional<v1::Device> described = devices_.describe(device);
      const auto summary =
          described ? summarize(parse_problem(member.problem), *described, *member.shipped, {}) : std::nullopt;
      member.brief = format_summary(summary.value_or(SearchSummary()));
    }
    const auto stored = whole.find(member.result_id);
    found[n].summary = parse_summary(stored == whole.end() ? member.brief : stored->second, SIZE_MAX);
  }
  std::erase_if(found, [](const Neighbour& each) { return each.summary.kernels.empty(); });
  // The ranking pools the neighbours' times, so all must have been timed as the closest was.
  const bool are_chained = !found.empty() && found.front().summary.is_chained;
  std::erase_if(found, [&](const Neighbour& each) { return each.summary.is_chained != are_chained; });
  return found;
}

std::vector<Neighbour> Neighbourhood::around(const v1::Problem& problem, const v1::Device& device) {
  const Place place = place_of(problem);
  const std::lock_guard lock(mutex_);
  auto& by_device = current(place.kind).by_device;
  if (by_device.empty()) {
    kinds_.erase(place.kind);
    return {};
  }
  std::vector<Neighbour> best;
  if (const auto own = by_device.find(device.name()); own != by_device.end())
    best = among(own->second, own->first, problem, place);
  if (!best.empty() || is_replayed(device.name())) return best;
  for (auto& [name, buckets] : by_device) {
    const std::optional<v1::Device> lender = is_replayed(name) ? std::nullopt : devices_.describe(name);
    if (!lender || lender->architecture() != device.architecture()) continue;
    std::vector<Neighbour> lent = among(buckets, name, problem, place);
    if (best.empty() || (!lent.empty() && lent.front().distance < best.front().distance)) best = std::move(lent);
  }
  return best;
}

}  // namespace warptune::server
