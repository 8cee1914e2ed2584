// Which configurations have passed a check, and which have failed one by a wrong answer, a crash or a hang.
#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "server/store/database.h"
#include "warptune/v1/results.pb.h"

namespace warptune::server {

class CheckStore {
 public:
  explicit CheckStore(Database& database) : database_(database) {}

  /// In place of a revision, it matches a failure of any.
  static constexpr std::string_view kAnyRevision{""};

  /// Whether this revision of the candidate has failed on the device, on any problem.
  [[nodiscard]] bool has_failed(std::string_view device, const v1::Candidate& candidate,
                                std::string_view revision) const;

  /// The id of the latest search of `problem`, with either objective, in which it failed, or 0.
  [[nodiscard]] int64_t last_failure(std::string_view problem, std::string_view device, const v1::Candidate& candidate,
                                     std::string_view revision) const;

  /// The reason, if a trial of `result` has failed on the same problem in a later search.
  [[nodiscard]] std::optional<std::string> later_failure(const v1::Result& result, const v1::Trial& trial) const;

  /// The configurations of a family that have failed on `problem` in the searches after `result_id`.
  [[nodiscard]] std::vector<std::string> configs_failed_since(int64_t result_id, std::string_view problem,
                                                              std::string_view device, std::string_view family) const;

  /// Whether this server has seen a kernel of the family's revision pass on the device, and never fail. It is slow.
  [[nodiscard]] bool has_passing_trial(std::string_view device, std::string_view family,
                                       std::string_view revision) const;

  /// The candidate's trials in the first checks of `problem`, each with its device.
  [[nodiscard]] std::vector<std::pair<std::string, v1::Trial>> first_checks(std::string_view problem,
                                                                            const v1::Candidate& candidate,
                                                                            std::string_view revision) const;

 private:
  Database& database_;
};

}  // namespace warptune::server
