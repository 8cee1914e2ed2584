// What the C++ and the C interface share.
#pragma once

#include <map>
#include <memory>
#include <span>
#include <string>
#include <tuple>

#include "client/library/answer_source.h"
#include "client/rpc/connection.h"
#include "client/rpc/job_watch.h"
#include "core/launch/launcher.h"
#include "warptune/client.h"

namespace warptune::client {

/// A lookup's answer, with its cubins fetched. Immutable.
class ServedLaunch {
 public:
  ServedLaunch(v1::LookupResponse answer, AnswerSource& source, launch::Plugins plugins);

  [[nodiscard]] const v1::LookupResponse& answer() const { return answer_; }
  [[nodiscard]] const LaunchInfo& info() const { return info_; }
  [[nodiscard]] const launch::Launcher& launcher() const { return launcher_; }

 private:
  v1::LookupResponse answer_;
  LaunchInfo info_;
  launch::Launcher launcher_;
};

/// One client's server, device and kept answers. Thread-safe.
class Session {
 public:
  explicit Session(ClientOptions options);

  std::shared_ptr<JobWatch> tune(std::span<const std::string> problems, const TuneOptions& options);
  /// With `tuned_only`, null unless the answer is exact.
  std::shared_ptr<const ServedLaunch> lookup(const std::string& problem, const LookupOptions& options,
                                             bool tuned_only = false);
  void prepare(std::span<const std::string> sweeps, const LookupOptions& options);
  void refresh();

  // For kernels that the caller has compiled.
  std::shared_ptr<JobWatch> submit(v1::SubmitJobRequest request);
  /// Only reads the answer, and does not keep it.
  v1::LookupResponse read_answer(v1::LookupRequest request);
  std::string put_artifact(std::string_view bytes) { return connection_->put_artifact(bytes); }
  void prepare_device() { connection_->prepare_device(options_.device); }

 private:
  /// A spelling of a problem, one of a device, and whether libraries may serve it.
  using Key = std::tuple<std::string, std::string, bool>;

  [[nodiscard]] bool allows_plugins() const;
  std::shared_ptr<const ServedLaunch> kept(const Key& key);
  /// Returns the answer that stands: an earlier one, if there is one.
  std::shared_ptr<const ServedLaunch> keep(const Key& key, const std::shared_ptr<const ServedLaunch>& served);
  std::shared_ptr<const ServedLaunch> fetch(const Key& spelling, v1::Problem problem, bool tuned_only);

  const ClientOptions options_;
  const std::shared_ptr<Connection> connection_;
  AnswerSource source_;
  std::map<Key, std::shared_ptr<const ServedLaunch>> answers_;
};

}  // namespace warptune::client
