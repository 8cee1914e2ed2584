// The tables of jobs, their steps and their pending trials.
#pragma once

#include <atomic>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "server/store/searches.h"
#include "warptune/v1/tuner.pb.h"

namespace warptune::server {

/// Tells a repeated request from a new one.
struct IdempotencyKey {
  std::string client;
  std::string request_id;  ///< Empty if the request has none.
  std::string request_hash;
};

/// A job's results and errors are stored apart from the job, as they come. A step is finished once it has either.
class JobStore {
 public:
  explicit JobStore(Database& database) : database_(database) {}

  /// Returns the job's id, which is never used again. The request is kept until the job ends.
  int64_t add(const v1::Job& job, const v1::SubmitJobRequest& request, const IdempotencyKey& key);
  /// Updates a job that ends or is resumed. Its pending trials become searches that were cut short.
  void put(const v1::Job& job, bool has_ended);

  [[nodiscard]] std::optional<v1::Job> find(int64_t id) const;
  /// The job of an earlier request with this key, or 0. Throws kAlreadyExists if that asked for something else.
  [[nodiscard]] int64_t id_of(const IdempotencyKey& key) const;
  [[nodiscard]] std::optional<v1::SubmitJobRequest> request_of(int64_t job_id) const;
  /// Lists jobs, newest first.
  [[nodiscard]] Page<v1::Job> list(int64_t cursor, int limit) const;
  [[nodiscard]] std::vector<v1::Job> unfinished() const;

  /// Stores trials of a search under way. `so_far` is the search's result if it gets no further.
  void add_pending_trials(const JobStep& step, const v1::Result& so_far, std::span<const v1::Trial> trials);
  /// The searches of the problem that were cut short in this job, oldest first.
  [[nodiscard]] std::vector<v1::Result> interrupted_searches(int64_t job_id, std::string_view problem) const;

  /// Finishes steps with the result of another step's search.
  void share_result(int64_t result_id, std::span<const JobStep> steps);
  void add_error(const JobStep& step, const v1::ProblemError& error);

  [[nodiscard]] std::vector<int64_t> finished_positions(int64_t job_id) const;
  /// The job's errors, in the order of its request.
  [[nodiscard]] std::vector<v1::ProblemError> errors(int64_t job_id) const;
  /// Fills in the job's results and errors.
  void load_outcomes(v1::Job& job) const;
  /// How long the job's stored searches took in all.
  [[nodiscard]] double seconds_spent(int64_t job_id) const;

  /// Whether a job has ended since the last call. The first call says so too, on behalf of an earlier server's jobs.
  bool poll_ended() { return one_has_ended_.exchange(false); }

 private:
  Database& database_;
  std::atomic<bool> one_has_ended_ = true;
};

}  // namespace warptune::server
