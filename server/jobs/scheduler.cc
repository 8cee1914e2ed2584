#include "server/jobs/scheduler.h"

#include <algorithm>
#include <tuple>

namespace warptune::server {

void JobScheduler::add(int64_t job, const std::string& client, int priority, std::vector<std::string> keys) {
  JobState& state = jobs_[job] = {client, priority, ++clock_, std::move(keys)};
  ++clients_.try_emplace(client, Client{clock_}).first->second.jobs;
  for (size_t rank = 0; rank < state.keys.size(); ++rank) {
    state.waiting.insert(state.waiting.end(), rank);
    if (!state.keys[rank].empty()) waiting_by_key_.emplace(state.keys[rank], Step{job, rank});
  }
}

std::optional<JobScheduler::Step> JobScheduler::take(const std::function<bool(int64_t)>& eligible) {
  const auto precedence_of = [&](const JobState& state) {
    return std::tuple(-state.priority, clients_.at(state.client).last_served, state.last_served);
  };
  std::optional<Step> next;
  for (const auto& [job, state] : jobs_) {
    if ((next && precedence_of(state) >= precedence_of(jobs_.at(next->job))) || !eligible(job)) continue;
    const std::vector<std::string>& keys = state.keys;
    const auto free =
        std::ranges::find_if(state.waiting, [&](size_t rank) { return !running_keys_.contains(keys[rank]); });
    if (free != state.waiting.end()) next = Step{job, *free};
  }
  if (!next) return next;
  JobState& state = jobs_.at(next->job);
  stop_waiting(*next);
  if (const std::string& key = state.keys[next->rank]; !key.empty()) running_keys_.insert(key);
  send_to_back(state);
  return next;
}

std::vector<JobScheduler::Step> JobScheduler::equal_to(const Step& step) const {
  const auto [first, last] = waiting_by_key_.equal_range(jobs_.at(step.job).keys[step.rank]);
  std::vector<Step> equal;
  for (auto each = first; each != last; ++each) equal.push_back(each->second);
  return equal;
}

void JobScheduler::finish(const Step& step) {
  JobState& state = jobs_.at(step.job);
  running_keys_.erase(state.keys[step.rank]);
  send_to_back(state);  // Behind those that came meanwhile, too.
}

void JobScheduler::withdraw(int64_t job) {
  for (const auto state = jobs_.find(job); has_waiting(job);) stop_waiting({job, *state->second.waiting.begin()});
}

bool JobScheduler::has_waiting(int64_t job) const { return jobs_.contains(job) && !jobs_.at(job).waiting.empty(); }

void JobScheduler::remove(int64_t job) {
  const auto state = jobs_.find(job);
  if (state == jobs_.end()) return;
  withdraw(job);
  if (--clients_.at(state->second.client).jobs == 0) clients_.erase(state->second.client);
  jobs_.erase(state);
}

void JobScheduler::send_to_back(JobState& state) {
  state.last_served = clients_.at(state.client).last_served = ++clock_;
}

void JobScheduler::stop_waiting(const Step& step) {
  JobState& state = jobs_.at(step.job);
  state.waiting.erase(step.rank);
  const auto [first, last] = waiting_by_key_.equal_range(state.keys[step.rank]);
  const auto entry = std::find_if(first, last, [&](const auto& each) { return each.second == step; });
  if (entry != last) waiting_by_key_.erase(entry);
}

}  // namespace warptune::server
