// All that the server remembers.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "tuner/bench/gpu_bench.h"
#include "warptune/v1/tuner.pb.h"

namespace warptune::server {

class Database;
namespace sql {
class Connection;
}

/// What became of a search. The trials of all are kept.
enum class Outcome {
  kTuned,     ///< It becomes the current result of its problem on its device. The one before stays in the history.
  kBenched,   ///< It is a result of its job, and changes no winner.
  kNoGain,    ///< Likewise: it was a search, but too noisy or too close to unseat the winner.
  kFailed,    ///< It is no result.
  kCutShort,  ///< It was stopped before it had found better than the current result, and is no result.
};

/// One problem of a job.
struct JobStep {
  int64_t job_id = 0;
  int64_t position = 0;  ///< In its request.
  std::string name;      ///< The label that it has there.
};

/// What tells a repeated request from a new one.
struct Receipt {
  std::string client;
  std::string request_id;  ///< Empty if it has none.
  std::string request_hash;
};

/// The answer of a probe for GPUs.
struct Census {
  std::vector<tuner::Gpu> gpus;
  std::string no_gpu_reason;
};

/// A problem that clients asked to launch, and that had no exact answer.
struct Miss {
  std::string problem;
  std::string device;
  int64_t count = 0;
  int64_t last_unix_ms = 0;
  int64_t known_search = 0;  ///< To add one: Store::version() from before it. A later result makes it void.
};

/// A current result's trial, with all that a lookup would have to work out.
struct ReadyAnswer {
  v1::Candidate candidate;
  double time_us = 0;
  bool checked = false;
  bool imported = false;
  std::string measured_revision;
  std::string compiler;
  std::string driver;
  std::vector<std::string> cubins;
  v1::Launch launch;
};

/// A part of a listing.
template <class Item>
struct Page {
  std::vector<Item> items;
  int64_t next = 0;  ///< The cursor at which the listing goes on, or 0 at its end. The first page's cursor is 0.
};

/// The faster of a result's own kernel and its library. A blank trial if it has neither.
const v1::Trial& winner_of(const v1::Result& result);

bool is_disturbed(const v1::Result& result);

/// False for a custom kernel whose configurations were compared only with each other, or with nothing.
bool is_checked_by_reference(const v1::Result& result);

/// By energy if both have theirs, else by time.
bool is_better(const v1::Trial& a, const v1::Trial& b);

/// Thread-safe. A write is one transaction, and is on disk when it returns. A read never waits for a write.
/// A row that fails its checksum is left out if it can be worked out again, and is otherwise thrown as damage.
class Store {
 public:
  enum class Access {
    kOwner,     ///< The caller holds the database's lock. An absent file is created.
    kReadOnly,  ///< Safe beside a running owner.
  };

  /// Throws kFailedPrecondition for a file that is foreign, damaged or from a newer release.
  explicit Store(const std::filesystem::path& file, Access access = Access::kOwner);
  ~Store();

  /// Moves each write from the log into the file itself at once, as far as readers allow.
  void keep_file_whole();

  [[nodiscard]] Database& database() const { return *database_; }

  // Searches.

  /// Returns the result's id. It takes the place of the step's pending trials, and settles the step if it is a result.
  int64_t add_search(const v1::Result& result, std::span<const v1::Trial> trials, Outcome outcome,
                     const std::optional<JobStep>& step = {});

  struct Search {
    v1::Result result;
    std::vector<v1::Trial> trials;
  };

  /// In one transaction, makes current each result that `wanted` accepts in view of the one that it would replace.
  void add_imported(std::span<const Search> searches,
                    const std::function<bool(size_t index, const std::optional<v1::Result>& held)>& wanted);

  /// The id of the newest current result that this object knows of. It costs no query.
  [[nodiscard]] int64_t version() const { return version_; }

  /// The current result of a canonical line on each device that has one.
  [[nodiscard]] std::vector<v1::Result> results_of(std::string_view problem) const;

  /// Current results, oldest first. An empty `problem` or `device` matches all.
  [[nodiscard]] Page<v1::Result> results(std::string_view problem, std::string_view device, int64_t cursor,
                                         int limit) const;

  /// In the order in which they were added. A tuned custom kernel's include those of earlier searches that it built on.
  /// Throws kNotFound.
  [[nodiscard]] Page<v1::Trial> trials(int64_t result_id, int64_t cursor, int limit) const;

  /// Whether this revision of the candidate has given a wrong answer, crashed or hung on the device, on any problem.
  [[nodiscard]] bool failed_check(std::string_view device, const v1::Candidate& candidate,
                                  std::string_view revision) const;

  /// The id of the latest search of `problem`, with either objective, in which it did so, or 0.
  [[nodiscard]] int64_t last_failed_check(std::string_view problem, std::string_view device,
                                          const v1::Candidate& candidate, std::string_view revision) const;

  /// The reason, if one of a result's trials has done so on its problem since.
  [[nodiscard]] std::optional<std::string> later_failure(const v1::Result& result, const v1::Trial& trial) const;

  /// The configurations of a family that have done so on `problem` in the searches after `result_id`.
  [[nodiscard]] std::vector<std::string> configs_failed_since(int64_t result_id, std::string_view problem,
                                                              std::string_view device, std::string_view family) const;

  /// Whether this server has seen a kernel of the family's revision pass on the device, and never fail. It is slow.
  [[nodiscard]] bool has_passing_trial(std::string_view device, std::string_view family,
                                       std::string_view revision) const;

  /// The trials of today's revision of the candidate that lookups of `problem` led to, each with its device.
  /// They are the benches that belong to no job.
  [[nodiscard]] std::vector<std::pair<std::string, v1::Trial>> first_checks(std::string_view problem,
                                                                            const v1::Candidate& candidate) const;

  [[nodiscard]] bool is_imported(int64_t result_id) const;
  [[nodiscard]] bool has_searches_of(std::string_view problem) const;

  // Removal. Ids are never used again, and what failed a check stays known.

  /// Removes every search of these lines, on one device or with an empty `device` on all.
  /// Throws kFailedPrecondition if a job that has not ended has one of them.
  v1::Removed forget(const std::set<std::string>& problems, std::string_view device, bool dry_run);

  /// Removes the jobs that had ended by then, and the searches up to then that no job or current result needs.
  v1::Removed prune(int64_t until_unix_ms, bool dry_run);

  /// Changes after this object has removed results. Whoever keeps some in memory must then read them again.
  [[nodiscard]] int64_t removals() const { return removals_; }

  // Answers that were planned when their results were stored.

  /// Rank 0 is the winner, and 1 the other trial. Empty if there is none, if it has ever failed a check on the device,
  /// or if another program, compiler or device description planned it.
  [[nodiscard]] std::optional<ReadyAnswer> ready_answer(std::string_view problem, const v1::Device& device, int rank,
                                                        bool with_launch) const;

  /// Plans some of the last kind again. Returns false if there were none.
  bool renew_ready_answers(const v1::Device& device);

  /// Replaces the ready answers and lessons that are damaged. It looks for them in its first call, and after a lookup
  /// has met one.
  void mend_derived_rows(const std::stop_token& stop);

  // Neighbours.

  struct Placed {
    int64_t result_id = 0;
    std::string device;
    std::string problem;
    std::string brief;  ///< Its lesson, with the first leads only.
    std::vector<float> position;
  };

  /// The current results of a kind of problem that are newer than `result_id`, oldest first.
  [[nodiscard]] std::vector<Placed> placed_since(std::string_view kind, int64_t result_id) const;

  /// For parse_lesson, by result. One that is no longer current is left out.
  [[nodiscard]] std::map<int64_t, std::string> lessons(const std::array<int64_t, 4>& result_ids) const;

  // Misses.

  /// Adds to the counts. Only the 100,000 most wanted are kept.
  void add_misses(std::span<const Miss> misses);

  /// Most wanted first. A problem leaves the list when it gets a result.
  [[nodiscard]] std::vector<Miss> misses(int limit) const;

  // Custom kernels.

  /// Gives a file's bytes by its key, if it has them.
  using ReadFile = std::function<std::optional<std::string>(const std::string&)>;

  /// Keeps a bound problem's definition, and those of its files that are new.
  void put_kernel(const v1::Problem& problem, bool is_tuned, const ReadFile& read);

  /// The definition of a revision, or if that is empty, of the one that was last sent to be tuned.
  [[nodiscard]] std::optional<v1::Kernel> kernel(const v1::Problem& problem, std::string_view revision) const;

  [[nodiscard]] bool has_file(std::string_view key) const;
  [[nodiscard]] std::optional<std::string> file(std::string_view key) const;

  /// Stores the files that format 2 left in the cache.
  void adopt_files(const ReadFile& read);

  /// Removes the files that were kept only for jobs which have now ended. No job may be on its way in.
  void drop_transient_files();

  /// Every result that a canonical line has had on a device, newest first.
  [[nodiscard]] std::vector<v1::Result> history(std::string_view problem, std::string_view device) const;

  /// The newest results of a kernel on a device, of any sizes and revision, newest first.
  [[nodiscard]] std::vector<v1::Result> results_of_kernel(std::string_view name, std::string_view device) const;

  /// The latest trial of each configuration, among the searches of `like`'s problem, device, compiler and driver.
  /// Searches before `oldest` and its job are left out. So are passes that a majority has yet to confirm.
  [[nodiscard]] std::vector<v1::Trial> trials_like(const v1::Result& like, const v1::Result& oldest = {}) const;

  // Jobs. Their results and errors are stored apart from them, as they come.

  /// Returns the job's id, which is never used again. The request is kept until the job ends.
  int64_t add_job(const v1::Job& job, const v1::SubmitJobRequest& request, const Receipt& receipt);
  /// The job of an earlier request with that id, or 0. Throws kAlreadyExists if it asked for something else.
  [[nodiscard]] int64_t job_of(const Receipt& receipt) const;
  [[nodiscard]] std::optional<v1::SubmitJobRequest> request_of(int64_t job_id) const;

  /// For a job that ends, or that another server has left. Its pending trials become searches that were cut short.
  void put_job(const v1::Job& job, bool has_ended);

  /// Trials of a search under way. `so_far` is its result if it gets no further.
  void add_pending_trials(const JobStep& step, const v1::Result& so_far, std::span<const v1::Trial> trials);
  /// The searches of the problem that were cut short in this job, oldest first.
  [[nodiscard]] std::vector<v1::Result> interrupted_searches(int64_t job_id, std::string_view problem) const;

  /// Each of these settles steps.
  void share_result(int64_t result_id, std::span<const JobStep> steps);
  void add_job_error(const JobStep& step, const v1::ProblemError& error);
  [[nodiscard]] std::vector<int64_t> settled_positions(int64_t job_id) const;
  /// In the order of the request.
  [[nodiscard]] std::vector<v1::ProblemError> job_errors(int64_t job_id) const;
  /// How long the job's stored searches took in all.
  [[nodiscard]] double seconds_spent(int64_t job_id) const;

  [[nodiscard]] std::optional<v1::Job> job(int64_t id) const;

  /// Fills in the job's results and errors.
  void load_outcomes(v1::Job& job) const;

  /// Newest first.
  [[nodiscard]] Page<v1::Job> jobs(int64_t cursor, int limit) const;
  [[nodiscard]] std::vector<v1::Job> unfinished_jobs() const;

  // Devices.

  void put_device(const v1::Device& device);
  /// Changes after this object has stored a device.
  [[nodiscard]] int64_t devices_version() const { return devices_version_; }
  [[nodiscard]] std::optional<v1::Device> device(std::string_view name) const;
  [[nodiscard]] std::vector<v1::Device> devices() const;

  /// The name of the real device that was tuned last, or empty.
  [[nodiscard]] std::string last_tuned_device() const;

  /// How many current results each device has.
  [[nodiscard]] std::map<std::string, int64_t> result_counts() const;

  /// Replaces the census before, and stores its devices. It is valid while the host's key stays the same.
  void put_census(std::string_view host_key, const Census& census);
  [[nodiscard]] std::optional<Census> census(std::string_view host_key) const;

 private:
  void advance_version(int64_t result_id);
  v1::Removed remove(bool dry_run, const std::function<void(sql::Connection&, v1::Removed&)>& body);

  std::unique_ptr<Database> database_;
  std::atomic<int64_t> version_;
  std::atomic<int64_t> devices_version_ = 0;
  std::atomic<int64_t> removals_ = 0;
  // Both start true, since an earlier server may have left the work.
  std::atomic<bool> a_job_has_ended_ = true;
  mutable std::atomic<bool> derived_rows_are_suspect_ = true;
};

}  // namespace warptune::server
