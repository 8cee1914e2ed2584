// The tables `searches` and `attempts`, which hold results and their trials.
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/problem/result.h"
#include "server/store/database.h"

namespace warptune::server {

/// How a search ended. Its trials are kept in every case.
enum class Outcome {
  kTuned,     ///< It becomes the current result of its problem on its device. The previous one stays in the history.
  kBenched,   ///< It timed one configuration. It is a result of its job, and replaces no winner.
  kNoGain,    ///< It is a result of its job, but was too noisy or too close to replace the winner.
  kFailed,    ///< No candidate passed.
  kCutShort,  ///< It was stopped before it had beaten the current result.
};

struct StoredSearch {
  v1::Result result;
  std::vector<v1::Trial> trials;
};

/// One problem of a job.
struct JobStep {
  int64_t job_id = 0;
  int64_t position = 0;  ///< The problem's index in the job's request.
  std::string name;      ///< The problem's label in that request.
  int64_t count = 0;     ///< Its count there.
};

/// A part of a listing.
template <class Item>
struct Page {
  std::vector<Item> items;
  int64_t next = 0;  ///< The cursor at which the listing goes on, or 0 at its end. The first page's cursor is 0.
};

/// A `problem` is a canonical line.
class SearchStore {
 public:
  explicit SearchStore(Database& database);

  /// Returns the search's id. It replaces the step's pending trials, and finishes the step if it has a result.
  int64_t add(const v1::Result& result, std::span<const v1::Trial> trials, Outcome outcome,
              const std::optional<JobStep>& step = {});

  /// In one transaction, makes current each result that `accept` prefers to the one that it would replace.
  void add_imported(std::span<const StoredSearch> searches,
                    const std::function<bool(size_t index, const std::optional<v1::Result>& current)>& accept);

  /// No current result has a higher id. It costs no query.
  [[nodiscard]] int64_t newest_id() const { return newest_id_; }

  /// The problem's current result on each device that has one.
  [[nodiscard]] std::vector<v1::Result> current_of(std::string_view problem) const;

  /// Current results, oldest first. An empty `problem` or `device` matches all.
  [[nodiscard]] Page<v1::Result> current(std::string_view problem, std::string_view device, int64_t cursor,
                                         int limit) const;

  /// Every result that has been current for the problem on the device, newest first.
  [[nodiscard]] std::vector<v1::Result> history(std::string_view problem, std::string_view device) const;

  /// The newest results of a custom kernel on a device, of any sizes and revision, newest first.
  [[nodiscard]] std::vector<v1::Result> of_kernel(std::string_view name, std::string_view device) const;

  /// A search's trials in the order in which they were added. A tuned custom kernel's include those of the earlier
  /// searches that it built on. Throws kNotFound.
  [[nodiscard]] Page<v1::Trial> trials(int64_t result_id, int64_t cursor, int limit) const;

  /// The latest trial of each configuration, among the searches of `like`'s problem, device, compiler, driver and
  /// timing method. Searches before `oldest` and its job are left out. So are passes that a majority has yet to
  /// confirm.
  [[nodiscard]] std::vector<v1::Trial> trials_like(const v1::Result& like, const v1::Result& oldest = {}) const;

  [[nodiscard]] bool is_imported(int64_t result_id) const;
  [[nodiscard]] bool exist_for(std::string_view problem) const;
  [[nodiscard]] std::map<std::string, int64_t> current_count_by_device() const;

 private:
  void note_current(int64_t result_id);

  Database& database_;
  std::atomic<int64_t> newest_id_;
};

}  // namespace warptune::server
