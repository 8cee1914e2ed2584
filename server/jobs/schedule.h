// Whose turn it is. It knows nothing of threads, GPUs or the store.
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

/// Hands out the problems of jobs one at a time: by priority, then to each client in turn, then to each of that
/// client's jobs in turn. No two problems with one key are out at once.
class Schedule {
 public:
  struct Turn {
    int64_t job = 0;
    size_t rank = 0;  ///< Among the job's keys.
    bool operator==(const Turn&) const = default;
  };

  /// It has one key for each problem, in the order in which to take them. An empty key equals no other.
  void add(int64_t job, const std::string& client, int priority, std::vector<std::string> keys);

  /// Among the jobs that are `eligible`.
  std::optional<Turn> take(const std::function<bool(int64_t job)>& eligible);

  /// Takes the waiting problems that have the key of one that is out. They need no finish().
  std::vector<Turn> take_equal(const Turn& turn);

  /// Undoes that for one of them.
  void put_back(const Turn& turn);

  void finish(const Turn& turn);

  /// Drops the job's waiting problems. Those that are out must still be finished.
  void withdraw(int64_t job);

  [[nodiscard]] bool has_waiting(int64_t job) const;

  /// None of its problems may be out.
  void remove(int64_t job);

 private:
  struct Line {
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

  void send_to_back(Line& line);
  void stop_waiting(const Turn& turn);

  std::map<int64_t, Line> lines_;
  std::map<std::string, Client> clients_;
  std::unordered_multimap<std::string, Turn> waiting_by_key_;
  std::set<std::string> keys_out_;
  int64_t clock_ = 0;
};

}  // namespace warptune::server
