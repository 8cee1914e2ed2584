#pragma once

#include <string_view>
#include <vector>

#include "server/devices/devices.h"
#include "server/store/store.h"
#include "tuner/replay/recording.h"

namespace warptune::server {

/// The current results: those that this server measured, and behind them the shipped ones. Thread-safe.
class Results {
 public:
  /// `store` and `devices` must outlive it.
  Results(const Store& store, const Devices& devices, const std::vector<tuner::Recording>& shipped);

  /// Of a canonical line on every device, the stored ones first.
  [[nodiscard]] std::vector<v1::Result> of(const std::string& problem) const;

  [[nodiscard]] const std::vector<v1::Result>& shipped() const { return shipped_; }

  /// The stored ones, then the shipped ones that they do not replace. An empty `problem` or `device` matches all.
  [[nodiscard]] Page<v1::Result> list(std::string_view problem, std::string_view device, int64_t cursor,
                                      int limit) const;

  /// Whether a trial of `result` was measured with another `revision`, or another compiler or driver than today's.
  [[nodiscard]] bool is_stale(const v1::Result& result, const v1::Trial& trial, std::string_view revision) const;
  /// The same for its own kernel, against the latest revision.
  [[nodiscard]] bool is_stale(const v1::Result& result) const;

  /// What a trial was measured on and with.
  struct Origin {
    std::string_view device, driver, compiler, family, revision;
  };
  [[nodiscard]] bool is_stale(const Origin& origin, std::string_view revision) const;

 private:
  [[nodiscard]] std::string latest_revision(const v1::Result& result, const v1::Trial& trial) const;

  const Store& store_;
  const Devices& devices_;
  std::vector<v1::Result> shipped_;  // Sorted by problem.
};

}  // namespace warptune::server
