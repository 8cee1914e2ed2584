// All that the server remembers.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "tuner/measure/gpu_bench.h"
#include "warptune/v1/tuner.pb.h"

namespace warptune::server {

class Database;

/// What became of a search. The trials of all are kept.
enum class Outcome {
  kTuned,     ///< It becomes the current result of its problem on its device. The one before stays in the history.
  kBenched,   ///< It is a result of its job, and changes no winner.
  kFailed,    ///< It is no result.
  kCutShort,  ///< It was stopped before it had found better than the current result, and is no result.
};

/// The answer of a probe for GPUs.
struct Census {
  std::vector<tuner::Gpu> gpus;
  std::string no_gpu_reason;
};

/// A part of a listing.
template <class Item>
struct Page {
  std::vector<Item> items;
  int64_t next = 0;  ///< The cursor at which the listing goes on, or 0 at its end. The first page's cursor is 0.
};

/// The faster of a result's own kernel and its library. A blank trial if it has neither.
const v1::Trial& winner_of(const v1::Result& result);

/// By energy if both have theirs, else by time.
bool is_better(const v1::Trial& a, const v1::Trial& b);

/// Thread-safe. A write is one transaction, and is on disk when it returns. A read never waits for a write.
class Store {
 public:
  enum class Access {
    kOwner,     ///< The caller holds the database's lock. An absent file is created.
    kReadOnly,  ///< Safe beside a running owner.
  };

  /// Throws kFailedPrecondition for a file that is foreign, damaged or from a newer release.
  explicit Store(const std::filesystem::path& file, Access access = Access::kOwner);
  ~Store();

  // Searches.

  /// Returns the result's id.
  int64_t add_search(const v1::Result& result, std::span<const v1::Trial> trials, Outcome outcome);

  /// The current result of a canonical line on each device that has one.
  [[nodiscard]] std::vector<v1::Result> results_of(std::string_view problem) const;

  /// Current results, oldest first. An empty `problem` or `device` matches all.
  [[nodiscard]] Page<v1::Result> results(std::string_view problem, std::string_view device, int64_t cursor,
                                         int limit) const;

  /// In the order in which they were added. A tuned custom kernel's include those of earlier searches that it built on.
  /// Throws kNotFound.
  [[nodiscard]] Page<v1::Trial> trials(int64_t result_id, int64_t cursor, int limit) const;

  /// Whether this revision of the candidate has given a wrong answer or crashed on the device, on any problem.
  [[nodiscard]] bool failed_check(std::string_view device, const v1::Candidate& candidate,
                                  std::string_view revision) const;

  /// The id of the latest search of `problem` in which it did so, or 0. Far slower than failed_check.
  [[nodiscard]] int64_t last_failed_check(std::string_view problem, std::string_view device,
                                          const v1::Candidate& candidate, std::string_view revision) const;

  // Custom kernels.

  /// Keeps a bound problem's definition, and those of its files that are new. `read` gives a file's bytes by its key.
  void put_kernel(const v1::Problem& problem, bool is_tuned,
                  const std::function<std::string(const std::string&)>& read);

  /// The definition of a revision, or if that is empty, of the one that was last sent to be tuned.
  [[nodiscard]] std::optional<v1::Kernel> kernel(const v1::Problem& problem, std::string_view revision) const;
  [[nodiscard]] std::optional<std::string> source(std::string_view key) const;

  /// Every result that a canonical line has had on a device, newest first.
  [[nodiscard]] std::vector<v1::Result> history(std::string_view problem, std::string_view device) const;

  /// The newest results of a kernel on a device, of any sizes and revision, newest first.
  [[nodiscard]] std::vector<v1::Result> results_of_kernel(std::string_view name, std::string_view device) const;

  /// The latest trial of each configuration, among the searches of `like`'s problem, device, compiler and driver.
  [[nodiscard]] std::vector<v1::Trial> trials_like(const v1::Result& like) const;

  // Jobs. Their results and errors are stored apart from them, as they come.

  /// Returns the job's id, which is never used again.
  int64_t add_job(const v1::Job& job);
  void end_job(const v1::Job& job);
  void add_job_error(int64_t job_id, const v1::ProblemError& error);

  [[nodiscard]] std::optional<v1::Job> job(int64_t id) const;

  /// Fills in the job's results and errors.
  void load_outcomes(v1::Job& job) const;

  /// Newest first.
  [[nodiscard]] Page<v1::Job> jobs(int64_t cursor, int limit) const;
  [[nodiscard]] std::vector<v1::Job> unfinished_jobs() const;

  // Devices.

  void put_device(const v1::Device& device);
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
  std::unique_ptr<Database> database_;
};

}  // namespace warptune::server
