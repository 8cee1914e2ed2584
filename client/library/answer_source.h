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

/// The answers that a caller can use. It gets nothing in place of any other, which is then not compiled.
enum class Wanted {
  kAny,
  kExact,      ///< Tuned for its problem.
  kKnownBest,  ///< Exact, and not clearly slower than a library that the caller could use instead.
};

[[nodiscard]] bool is_wanted(Wanted wanted, const v1::LookupResponse& answer);

struct LookupQuery {
  v1::LookupRequest request;
  std::string identity;  ///< The problem's canonical line and, for a custom kernel, its revision.
  Wanted wanted = Wanted::kAny;
};

/// This class is thread-safe.
class AnswerSource {
 public:
  AnswerSource(std::shared_ptr<Connection> connection, const ClientOptions& options);

  /// Returns nothing if the answer is not one that the query wants.
  std::optional<v1::LookupResponse> ask(const LookupQuery& query);

  /// Returns a cubin or a plugin that an answer names.
  std::string artifact(const std::string& key);

  /// The next query goes to the server, even if that has just been found down.
  void try_server_again() { ++generation_; }

 private:
  using Clock = std::chrono::steady_clock;

  /// Returns why the server is down, or null. The result is cached briefly, so that many lookups share one probe.
  std::exception_ptr outage();
  std::optional<v1::LookupResponse> from_server(const LookupQuery& query);
  std::optional<v1::LookupResponse> from_server_with_retries(const LookupQuery& query);
  [[nodiscard]] std::optional<v1::LookupResponse> from_disk(const LookupQuery& query) const;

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
