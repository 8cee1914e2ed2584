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

/// A lookup's answer, with its cubins fetched. It never changes.
class ServedLaunch {
 public:
  ServedLaunch(v1::LookupResponse answer, AnswerSource& source, launch::Plugins plugins);
  /// The same kernels for fewer rows. It has a signature, and describes no answer.
  ServedLaunch(const ServedLaunch& planned, int64_t rows);

  [[nodiscard]] const v1::LookupResponse& answer() const { return answer_; }
  [[nodiscard]] const LaunchInfo& info() const { return info_; }
  [[nodiscard]] const launch::Launcher& launcher() const { return launcher_; }

 private:
  v1::LookupResponse answer_;
  LaunchInfo info_;
  launch::Launcher launcher_;
};

/// Holds one client's connection, device and cached answers. It is thread-safe.
class Session {
 public:
  explicit Session(ClientOptions options);

  std::shared_ptr<JobWatch> tune(std::span<const std::string> problems, const TuneOptions& options);
  /// Returns null if the answer is not one that is wanted. The first answer to a problem is kept, except that one that
  /// is not exact gives way to what a lookup with Wanted::kExact finds.
  std::shared_ptr<const ServedLaunch> lookup(const std::string& problem, const LookupOptions& options,
                                             Wanted wanted = Wanted::kAny);
  void prepare(std::span<const std::string> sweeps, const LookupOptions& options);
  void refresh();

  // These serve kernels that the caller has compiled itself.
  std::shared_ptr<JobWatch> submit(v1::SubmitJobRequest request);
  /// Returns the answer without loading or caching it.
  v1::LookupResponse read_answer(v1::LookupRequest request);
  std::string put_artifact(std::string_view bytes) { return connection_->put_artifact(bytes); }
  void prepare_device() { connection_->prepare_device(options_.device); }

 private:
  /// A problem and a device, as the caller spelled them, and whether libraries may serve the problem.
  using Key = std::tuple<std::string, std::string, bool>;

  [[nodiscard]] bool allows_plugins() const;
  std::shared_ptr<const ServedLaunch> cached(const Key& key, Wanted wanted);
  /// Caches `served` unless the key has an answer that stands, and returns the cached answer.
  std::shared_ptr<const ServedLaunch> cache(const Key& key, const std::shared_ptr<const ServedLaunch>& served,
                                            Wanted wanted);
  std::shared_ptr<const ServedLaunch> fetch(const Key& spelling, v1::Problem problem, Wanted wanted);

  const ClientOptions options_;
  const std::shared_ptr<Connection> connection_;
  AnswerSource source_;
  std::map<Key, std::shared_ptr<const ServedLaunch>> answers_;
};

}  // namespace warptune::client
