#pragma once

#include <chrono>
#include <span>

#include "core/base/descriptor.h"
#include "worker.pb.h"

namespace warptune::tuner {

/// A worker finds its end of the channel here.
inline constexpr int kWorkerSocket = 3;

using Deadline = std::chrono::steady_clock::time_point;

/// Messages over a stream socket, each behind its length. It raises no SIGPIPE.
class Channel {
 public:
  /// After anything but kDone, the channel is of no more use.
  enum class Outcome { kDone, kClosed, kLate };

  /// It takes ownership of the socket.
  explicit Channel(int socket) : socket_(socket) {}

  [[nodiscard]] Outcome send(const google::protobuf::MessageLite& message, Deadline deadline = Deadline::max()) const;
  [[nodiscard]] Outcome receive(google::protobuf::MessageLite& message, Deadline deadline = Deadline::max()) const;

  /// Whether either end has hung up by the deadline. Safe beside a send or a receive on another thread.
  [[nodiscard]] bool closes_by(Deadline deadline) const;

  /// Ends a send or a receive on another thread, and all later ones, with kClosed.
  void hang_up() const;

 private:
  [[nodiscard]] bool wait_for(int events, Deadline deadline) const;
  /// Sends (POLLOUT) or receives (POLLIN) all the bytes.
  [[nodiscard]] Outcome transfer(int direction, std::span<char> bytes, Deadline deadline) const;

  Descriptor socket_;
};

}  // namespace warptune::tuner
