#include "tuner/worker/channel.h"

#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <cerrno>
#include <climits>
#include <cstring>

namespace warptune::tuner {

Channel::Outcome Channel::send(const google::protobuf::MessageLite& message, Deadline deadline) const {
  std::string frame(sizeof(uint32_t), '\0');
  message.AppendToString(&frame);
  const auto size = static_cast<uint32_t>(frame.size() - sizeof(uint32_t));
  std::memcpy(frame.data(), &size, sizeof(size));
  return transfer(POLLOUT, frame, deadline);
}

Channel::Outcome Channel::receive(google::protobuf::MessageLite& message, Deadline deadline) const {
  uint32_t size = 0;
  Outcome outcome = transfer(POLLIN, {reinterpret_cast<char*>(&size), sizeof(size)}, deadline);
  if (outcome != Outcome::kDone) return outcome;
  if (size > INT_MAX) return Outcome::kClosed;
  std::string bytes(size, '\0');
  outcome = transfer(POLLIN, bytes, deadline);
  if (outcome != Outcome::kDone) return outcome;
  return message.ParseFromString(bytes) ? Outcome::kDone : Outcome::kClosed;
}

bool Channel::closes_by(Deadline deadline) const { return wait_for(POLLRDHUP, deadline); }

void Channel::hang_up() const { shutdown(socket_.get(), SHUT_RDWR); }

bool Channel::wait_for(int events, Deadline deadline) const {
  // The socket is asked once more after the deadline, so that time which this process lost is not blamed on its peer.
  while (true) {
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - std::chrono::steady_clock::now()).count();
    pollfd watched{.fd = socket_.get(), .events = static_cast<int16_t>(events)};
    const int ready = poll(&watched, 1, static_cast<int>(std::clamp<int64_t>(left, 0, INT_MAX)));
    if (ready > 0) return true;
    if (ready == 0 && left <= 0) return false;
  }
}

Channel::Outcome Channel::transfer(int direction, std::span<char> bytes, Deadline deadline) const {
  while (!bytes.empty()) {
    const ssize_t moved = direction == POLLOUT
                              ? ::send(socket_.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL | MSG_DONTWAIT)
                              : recv(socket_.get(), bytes.data(), bytes.size(), MSG_DONTWAIT);
    if (moved > 0) {
      bytes = bytes.subspan(moved);
    } else if (moved == 0 || (errno != EAGAIN && errno != EINTR)) {
      return Outcome::kClosed;
    } else if (!wait_for(direction, deadline)) {
      return Outcome::kLate;
    }
  }
  return Outcome::kDone;
}

}  // namespace warptune::tuner
