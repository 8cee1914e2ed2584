// Which problem is searched next. It knows nothing of threads, GPUs or the store.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

namespace warptune::server {

/// Hands out the problems of jobs one at a time: by priority, then round-robin over clients, then round-robin over a
/// client's jobs. No two problems with the same key run at once.
class JobScheduler {
 public:
  struct Step {
    int64_t job = 0;
    size_t rank = 0;  ///< The problem's index among the job's keys.
    bool operator==(const Step&) const = default;
  };

  /// `keys` has one key for each problem, in the order in which to take them. An empty key equals no other.
  void add(int64_t job, const std::string& client, int priority, std::vector<std::string> keys);

  /// Takes the next problem of the jobs that are `eligible`.
  std::optional<Step> take(const std::function<bool(int64_t job)>& eligible);

  /// The waiting problems that have the key of a running one.
  [[nodiscard]] std::vector<Step> equal_to(const Step& step) const;

  /// Takes one waiting problem. It needs no finish().
  void stop_waiting(const Step& step);

  void finish(const Step& step);

  /// Drops the job's waiting problems. Running ones must still be finished.
  void withdraw(int64_t job);

  [[nodiscard]] bool has_waiting(int64_t job) const;

  /// None of its problems may be running.
  void remove(int64_t job);

 private:
  struct JobState {
    std::string client;
    int priority = 0;
    int64_t last_served = 0;
    std::vector<std::string> keys;
    std::set<size_t> waiting;
  };
  struct Client {
    int64_t last_served = 0;
    int jobs = 0;
  };

  void send_to_back(JobState& state);

  std::map<int64_t, JobState> jobs_;
  std::map<std::string, Client> clients_;
  std::unordered_multimap<std::string, Step> waiting_by_key_;
  std::set<std::string> running_keys_;
  int64_t clock_ = 0;
};

}  // namespace warptune::server
