#include "server/jobs/schedule.h"

#include <algorithm>
#include <tuple>

namespace warptune::server {

void Schedule::add(int64_t job, const std::string& client, int priority, std::vector<std::string> keys) {
  Line& line = lines_[job] = {client, priority, ++clock_, std::move(keys)};
  ++clients_.try_emplace(client, Client{clock_}).first->second.jobs;
  for (size_t rank = 0; rank < line.keys.size(); ++rank) {
    line.waiting.insert(line.waiting.end(), rank);
    if (!line.keys[rank].empty()) waiting_by_key_.emplace(line.keys[rank], Turn{job, rank});
  }
}

std::optional<Schedule::Turn> Schedule::take(const std::function<bool(int64_t)>& eligible) {
  const auto place_of = [&](const Line& line) {
    return std::tuple(-line.priority, clients_.at(line.client).last_served, line.last_served);
  };
  std::optional<Turn> next;
  for (const auto& [job, line] : lines_) {
    if ((next && place_of(line) >= place_of(lines_.at(next->job))) || !eligible(job)) continue;
    const std::vector<std::string>& keys = line.keys;
    const auto free = std::ranges::find_if(line.waiting, [&](size_t rank) { return !keys_out_.contains(keys[rank]); });
    if (free != line.waiting.end()) next = Turn{job, *free};
  }
  if (!next) return next;
  Line& line = lines_.at(next->job);
  stop_waiting(*next);
  if (const std::string& key = line.keys[next->rank]; !key.empty()) keys_out_.insert(key);
  send_to_back(line);
  return next;
}

std::vector<Schedule::Turn> Schedule::take_equal(const Turn& turn) {
  const auto [first, last] = waiting_by_key_.equal_range(lines_.at(turn.job).keys[turn.rank]);
  std::vector<Turn> equal;
  for (auto each = first; each != last; ++each) {
    equal.push_back(each->second);
    lines_.at(each->second.job).waiting.erase(each->second.rank);
  }
  waiting_by_key_.erase(first, last);
  return equal;
}

void Schedule::put_back(const Turn& turn) {
  Line& line = lines_.at(turn.job);
  line.waiting.insert(turn.rank);
  waiting_by_key_.emplace(line.keys[turn.rank], turn);
}

void Schedule::finish(const Turn& turn) {
  Line& line = lines_.at(turn.job);
  keys_out_.erase(line.keys[turn.rank]);
  send_to_back(line);  // Behind those that came meanwhile, too.
}

void Schedule::withdraw(int64_t job) {
  for (const auto line = lines_.find(job); has_waiting(job);) stop_waiting({job, *line->second.waiting.begin()});
}

bool Schedule::has_waiting(int64_t job) const { return lines_.contains(job) && !lines_.at(job).waiting.empty(); }

void Schedule::remove(int64_t job) {
  const auto line = lines_.find(job);
  if (line == lines_.end()) return;
  withdraw(job);
  if (--clients_.at(line->second.client).jobs == 0) clients_.erase(line->second.client);
  lines_.erase(line);
}

void Schedule::send_to_back(Line& line) { line.last_served = clients_.at(line.client).last_served = ++clock_; }

void Schedule::stop_waiting(const Turn& turn) {
  Line& line = lines_.at(turn.job);
  line.waiting.erase(turn.rank);
  const auto [first, last] = waiting_by_key_.equal_range(line.keys[turn.rank]);
  const auto entry = std::find_if(first, last, [&](const auto& each) { return each.second == turn; });
  if (entry != last) waiting_by_key_.erase(entry);
}

}  // namespace warptune::server
