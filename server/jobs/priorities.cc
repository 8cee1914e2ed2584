#include "server/jobs/priorities.h"

#include <algorithm>
#include <numeric>

#include "core/problem/problem.h"
#include "kernels/catalog/catalog.h"
#include "warptune/error.h"

namespace warptune::server {
namespace {

/// Where there is no cost model, a launch and its traffic stand in.
double likely_us(const v1::Problem& problem, const v1::Device& device) {
  constexpr double kLaunchUs = 2;
  try {
    if (!problem.has_custom() && !is_empty(problem))
      return kernels::diverse_candidates(problem, device, 1, 1).at(0).predicted_us();
  } catch (const Error&) {
    return kLaunchUs;  // Its search will meet the same error, and report it.
  }
  return kLaunchUs + traffic_bytes_of(problem) / std::max(1.0, 1e3 * device.memory_gb_per_s());
}

}  // namespace

bool is_weighed(const Task& task) {
  const auto has_count = [](const v1::Problem& each) { return each.count() > 0; };
  return task.kind == v1::JOB_KIND_TUNE && (task.total_budget || std::ranges::any_of(task.problems, has_count));
}

std::vector<double> weights_of(const Task& task, const std::stop_token& stop) {
  std::vector<double> weights;
  for (const v1::Problem& problem : task.problems) {
    if (stop.stop_requested()) return {};
    weights.push_back(static_cast<double>(std::max<int64_t>(problem.count(), 1)) *
                      likely_us(problem, task.target.device));
  }
  return weights;
}

std::chrono::duration<double> share_of(std::chrono::duration<double> total, std::chrono::duration<double> spent,
                                       std::span<const double> weights, size_t index) {
  constexpr std::chrono::duration<double> kHighestFloor{2};
  const auto floor = std::min(kHighestFloor, total / (2 * static_cast<double>(weights.size())));
  const std::span<const double> left = weights.subspan(index);
  const auto spare = total - spent - floor * static_cast<double>(left.size());
  return floor + std::max(spare, spare.zero()) * left.front() / std::accumulate(left.begin(), left.end(), 0.0);
}

}  // namespace warptune::server
