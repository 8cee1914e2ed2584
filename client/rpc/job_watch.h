#pragma once

#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <exception>
#include <memory>
#include <mutex>
#include <thread>

#include "client/rpc/connection.h"

namespace warptune::client {

bool has_ended(const v1::Job& job);

/// Throws the reason why a job failed or was cancelled, if it did or was.
void throw_if_unsuccessful(const v1::Job& job);

/// Follows one job on a thread of its own, so that its owner can wait with short timeouts and handle signals
/// between them. It is thread-safe. Destroying it leaves the job running.
class JobWatch {
 public:
  /// Starts from the state `job`, and asks the server nothing before the first wait.
  JobWatch(std::shared_ptr<Connection> connection, v1::Job job);

  [[nodiscard]] int64_t id() const { return id_; }

  /// Whether the job ended in time. Throws if the server is lost for 10 s; a later call tries again.
  bool wait_for(std::chrono::milliseconds timeout);

  /// The last state that a wait saw. It has results once the job has ended.
  [[nodiscard]] v1::Job latest() const;

  /// The state now, with the results so far.
  [[nodiscard]] v1::Job current() const;

  void cancel() const;

 private:
  void follow(const std::stop_token& stop);

  const std::shared_ptr<Connection> connection_;
  const int64_t id_;
  mutable std::mutex mutex_;
  std::condition_variable changed_;
  v1::Job job_;
  std::exception_ptr error_;
  std::jthread follower_;  ///< Last, so that it is joined before the rest is destroyed.
};

}  // namespace warptune::client
