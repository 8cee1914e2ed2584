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
#include "core/spec/files/making_cases.h"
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

  /// Without `answer`, a spec whose reference is a Python function is refused.
  std::shared_ptr<JobWatch> tune(std::span<const std::string> problems, const TuneOptions& options,
                                 const spec::Answerer& answer = {});
  /// Returns null if the answer is not one that is wanted. The first answer to a problem is kept, except that one that
  /// is not exact gives way to what a lookup with Wanted::kExact finds.
  std::shared_ptr<const ServedLaunch> lookup(const std::string& problem, const LookupOptions& options,
                                             Wanted wanted = Wanted::kAny);
  void prepare(std::span<const std::string> sweeps, const LookupOptions& options);
  void refresh();

  // These serve the authors of kernels.
  std::shared_ptr<JobWatch> submit(v1::SubmitJobRequest request);
  /// Compiles the default configuration of a spec's line.
  v1::ShowCandidateResponse show(const std::string& line);
  /// The server's answer of now, whichever is kept.
  std::shared_ptr<const ServedLaunch> look_up_anew(const std::string& line);
  void prepare_device() { connection_->prepare_device(options_.device); }
  Connection& connection() { return *connection_; }

  /// The request, for this client's device.
  template <class Request>
  [[nodiscard]] Request addressed(Request request) const {
    request.set_device(options_.device);
    request.set_replay(options_.replay);
    return request;
  }

 private:
  /// A problem and a device, as the caller spelled them, and whether libraries may serve the problem.
  using Key = std::tuple<std::string, std::string, bool>;

  [[nodiscard]] launch::Plugins plugins() const;
  [[nodiscard]] LookupQuery query_for(const Key& spelling, v1::Problem problem, Wanted wanted) const;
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
