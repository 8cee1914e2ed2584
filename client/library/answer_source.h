// Where a lookup's answer comes from: the server, or the disk while the server is down.
#pragma once

#include <atomic>
#include <chrono>
#include <exception>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "client/library/disk_cache.h"
#include "client/rpc/connection.h"
#include "warptune/client.h"

namespace warptune::client {

/// Whether the answer was tuned for its problem, and did not clearly lose to a library.
bool is_known_best(const v1::LookupResponse& answer);

struct Question {
  v1::LookupRequest request;
  std::string identity;  ///< The same for every spelling of the problem, and another for another revision of a kernel.
  bool tuned_only = false;
};

/// Thread-safe.
class AnswerSource {
 public:
  AnswerSource(std::shared_ptr<Connection> connection, const ClientOptions& options);

  /// Empty if the question is `tuned_only` and the answer is not exact. Nothing is compiled then.
  std::optional<v1::LookupResponse> ask(const Question& question);

  /// A cubin or a plugin that an answer names.
  std::string artifact(const std::string& key);

  /// The next question goes to the server, even if that has just been found down.
  void try_server_again() { ++generation_; }

 private:
  using Clock = std::chrono::steady_clock;

  /// Why the server is down, or null. It remembers for a while, so that many lookups wait for one probe.
  std::exception_ptr outage();
  std::optional<v1::LookupResponse> from_server(const Question& question);
  std::optional<v1::LookupResponse> from_server_with_retries(const Question& question);
  [[nodiscard]] std::optional<v1::LookupResponse> from_disk(const Question& question) const;

  const std::shared_ptr<Connection> connection_;
  Connection probe_;  ///< Its short deadline tells a server that hangs from one that is compiling.
  const DiskCache disk_;
  std::atomic<int> generation_ = 0;

  std::mutex mutex_;
  std::exception_ptr outage_;
  int probed_generation_ = -1;
  Clock::time_point next_probe_;
  Clock::duration pause_{};
};

}  // namespace warptune::client
