#pragma once

#include <sys/types.h>

#include <chrono>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "tuner/worker/channel.h"
#include "warptune/error.h"

namespace warptune::tuner {

/// A worker went without answering, in a way that the request may have caused. Its process has ended.
struct WorkerLost : Error {
  WorkerLost(v1::Failure::Kind kind, const std::string& message) : Error(Code::kUnavailable, message), kind(kind) {}

  v1::Failure::Kind kind;  ///< KIND_CRASH or KIND_TIMEOUT.
};

/// A worker was killed from outside, as when the host is short of memory.
struct WorkerKilled : Error {
  using Error::Error;
};

/// Does `work`, which starts a worker if it finds none, and again if that was killed from outside: five times at most.
template <class Work>
auto retry_if_killed(const Work& work) {
  constexpr int kAttempts = 5;
  for (int attempt = 1;; ++attempt) {
    try {
      return work();
    } catch (const WorkerKilled&) {
      if (attempt == kAttempts) throw;
    }
  }
}

/// One running warptune-worker, which ends with this object or this process. It serves one thread at a time.
class WorkerProcess {
 public:
  /// Returns without waiting for the program to come up. Throws kFailedPrecondition.
  WorkerProcess(std::filesystem::path program, std::vector<std::string> arguments);
  ~WorkerProcess();
  WorkerProcess(const WorkerProcess&) = delete;
  WorkerProcess& operator=(const WorkerProcess&) = delete;

  /// Throws the reply's Error, WorkerLost, WorkerKilled, or kFailedPrecondition if the program never came up.
  wire::Reply call(const wire::Request& request, std::chrono::duration<double> limit);

  [[nodiscard]] bool alive() const;

  /// Makes the call in progress fail at once. Any thread may call it.
  void interrupt() const { channel_->hang_up(); }

  /// Kills the process, and waits until it has let go of the GPU.
  void end();

 private:
  void await_greeting();
  /// The status of the process, if it ends in that time.
  std::optional<int> reap(std::chrono::seconds timeout);
  /// Ends the process and throws, unless the outcome is kDone.
  void expect_done(Channel::Outcome outcome, std::chrono::duration<double> limit);

  std::filesystem::path program_;
  std::optional<Channel> channel_;
  pid_t pid_ = 0;  ///< It is 0 once the process has been reaped.
  bool greeted_ = false;
};

}  // namespace warptune::tuner
