// The tuned problems that lie closest to another one.
#pragma once

#include <functional>
#include <map>
#include <mutex>
#include <string>
#include <unordered_map>
#include <vector>

#include "server/devices/devices.h"
#include "server/lookup/nearest/place.h"
#include "server/lookup/nearest/ranking.h"
#include "server/results/results.h"

namespace warptune::server {

/// An index in memory. A kind of problem is loaded when it is first asked for, and catches up with the store whenever
/// that has changed. Thread-safe.
class Neighbourhood {
 public:
  /// The references must outlive it.
  Neighbourhood(const Store& store, const Devices& devices, const Results& results);

  /// The closest few that are smaller and the closest few that are larger, closest first. They are the device's own, or
  /// failing that those of another real device of its architecture.
  std::vector<Neighbour> around(const v1::Problem& problem, const v1::Device& device);

 private:
  struct Member {
    std::string problem;
    int64_t result_id = 0;
    std::string brief;  ///< A shipped result's is its whole summary, and is worked out at its first use.
    const v1::Result* shipped = nullptr;
  };

  /// The members whose positions have about the same sum. Two sums differ by no more than the distance.
  struct Bucket {
    std::vector<float> positions;  ///< Each member's in turn.
    std::vector<Member> members;
  };
  using Buckets = std::map<int, Bucket>;

  struct Kind {
    std::map<std::string, Buckets> by_device;
    int64_t store_version = -1;
    int64_t cursor = 0;
  };

  static void add(Buckets& buckets, const std::vector<float>& position, Member member);
  static std::vector<std::pair<float, Member*>> closest(Buckets& buckets, const std::vector<float>& position);

  Kind& current(const std::string& kind);
  std::vector<Neighbour> among(Buckets& buckets, const std::string& device, const v1::Problem& problem,
                               const Place& place);

  const Store& store_;
  const Devices& devices_;
  const Results& results_;

  std::mutex mutex_;
  int64_t known_removals_ = -1;
  std::unordered_map<std::string, Kind> kinds_;
};

}  // namespace warptune::server
