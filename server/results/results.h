#pragma once

#include <string_view>
#include <vector>

#include "server/devices/devices.h"
#include "server/store/store.h"
#include "tuner/replay/recording.h"

namespace warptune::server {

/// The compiler's version. Empty on a host that has no compiler, where results can still be read.
const std::string& compiler_if_installed();

/// Whether a trial of `result` was measured with another `revision`, compiler or timing method than today's.
bool is_stale_code(const v1::Result& result, const v1::Trial& trial, std::string_view revision);

/// The current results: those that this server measured, and behind them the shipped ones. Thread-safe.
class Results {
 public:
  /// `store` and `devices` must outlive it.
  Results(const Store& store, const Devices& devices, const std::vector<tuner::Recording>& shipped);

  /// The results of a canonical line on every device, the stored ones first.
  [[nodiscard]] std::vector<v1::Result> of(const std::string& problem) const;

  [[nodiscard]] const std::vector<v1::Result>& shipped() const { return shipped_; }

  /// The stored ones, then the shipped ones that they do not replace. An empty `problem` or `device` matches all.
  [[nodiscard]] Page<v1::Result> list(std::string_view problem, std::string_view device, int64_t cursor,
                                      int limit) const;

  /// Sets what is not stored with a result: whether it is stale, and its limit.
  void annotate(v1::Result& result) const;

  /// Sets `limit_us`, if the problem can be read and the device's peak is known.
  void set_limit(v1::Result& result) const;

  /// Whether the own kernel was measured with another revision, compiler, driver or timing method than today's.
  [[nodiscard]] bool is_stale(const v1::Result& result) const;

  /// Whether the device is here, and has another driver than this one.
  [[nodiscard]] bool is_stale_driver(std::string_view device, std::string_view driver) const;

 private:
  [[nodiscard]] std::string latest_revision(const v1::Result& result, const v1::Trial& trial) const;

  const Store& store_;
  const Devices& devices_;
  std::vector<v1::Result> shipped_;  // Sorted by problem.
};

}  // namespace warptune::server
