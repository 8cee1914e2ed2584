// What is computed ahead from each current result, so that lookups are quick: its exact answers, and a summary of its
// search for problems of other sizes. The caller computes both, and the store only keeps them.
#pragma once

#include <array>
#include <atomic>
#include <functional>
#include <map>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "server/store/searches.h"
#include "warptune/v1/tuner.pb.h"

namespace warptune::server {

/// The part of a summary that the in-memory index of neighbours holds.
struct SummaryEntry {
  int64_t result_id = 0;
  std::string device;
  std::string problem;
  std::string brief;  ///< The summary's text with only its fastest kernels.
  std::vector<float> position;
};

struct Precomputed {
  struct Summary {
    std::string kind;
    std::vector<float> position;
    std::string brief;
    std::string text;
  };

  std::string stamp;                        ///< Names all that this depends on besides the result. It is not empty.
  std::vector<v1::LookupResponse> answers;  ///< At most two, the best first.
  std::optional<Summary> summary;
};

struct CachedAnswers {
  std::vector<v1::LookupResponse> answers;
  std::string driver;  ///< The driver that the result was measured with.
};

class PrecomputedStore {
 public:
  /// It is called outside any transaction.
  using Compute = std::function<Precomputed(const StoredSearch&)>;

  explicit PrecomputedStore(Database& database) : database_(database) {}

  /// Fills in the rows of a batch of new results. Returns false if there were none.
  bool fill_new(const Compute& compute);
  /// The names of the devices that have rows.
  [[nodiscard]] std::vector<std::string> devices() const;
  /// Replaces a batch of the device's rows that have another stamp. Returns false if there were none.
  bool replace_outdated(std::string_view device, std::string_view stamp, const Compute& compute);
  /// Replaces damaged rows, and drops damaged misses. It scans in its first call, and after a lookup has met damage.
  void repair(const Compute& compute, const std::stop_token& stop);

  /// Empty unless they have this stamp. They stop before one whose configuration has ever failed on the device.
  [[nodiscard]] CachedAnswers answers(std::string_view problem, std::string_view device, std::string_view stamp) const;

  /// The summaries of a kind of problem that were stored after `cursor`, which starts at 0 and is advanced.
  [[nodiscard]] std::vector<SummaryEntry> summaries_since(std::string_view kind, int64_t& cursor) const;
  /// The whole text of each summary, by result. One that is not current is left out.
  [[nodiscard]] std::map<int64_t, std::string> summaries(const std::array<int64_t, 4>& result_ids) const;

  /// Changes after this object has stored rows.
  [[nodiscard]] int64_t version() const { return version_; }

 private:
  /// `first` runs at the start of the transaction.
  void put(const std::vector<StoredSearch>& searches, const Compute& compute,
           const std::function<void(sql::Connection&)>& first = {});

  Database& database_;
  std::atomic<int64_t> version_ = 0;
  mutable std::atomic<bool> may_be_damaged_ = true;
};

}  // namespace warptune::server
