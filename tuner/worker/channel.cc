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

  for (std::string_view rest = frame; !rest.empty();) {
    const ssize_t sent = ::send(socket_.get(), rest.data(), rest.size(), MSG_NOSIGNAL | MSG_DONTWAIT);
    if (sent >= 0) {
      rest.remove_prefix(sent);
    } else if (errno != EAGAIN && errno != EINTR) {
      return Outcome::kClosed;
    } else if (!wait_for(POLLOUT, deadline)) {
      return Outcome::kLate;
    }
  }
  return Outcome::kDone;
}

Channel::Outcome Channel::receive(google::protobuf::MessageLite& message, Deadline deadline) const {
  uint32_t size = 0;
  Outcome outcome = read_exactly(reinterpret_cast<char*>(&size), sizeof(size), deadline);
  if (outcome != Outcome::kDone) return outcome;
  if (size > INT_MAX) return Outcome::kClosed;
  std::string bytes(size, '\0');
  outcome = read_exactly(bytes.data(), size, deadline);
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

Channel::Outcome Channel::read_exactly(char* bytes, size_t size, Deadline deadline) const {
  for (size_t done = 0; done < size;) {
    const ssize_t received = recv(socket_.get(), bytes + done, size - done, MSG_DONTWAIT);
    if (received > 0) {
      done += received;
    } else if (received == 0 || (errno != EAGAIN && errno != EINTR)) {
      return Outcome::kClosed;
    } else if (!wait_for(POLLIN, deadline)) {
      return Outcome::kLate;
    }
  }
  return Outcome::kDone;
}

wire::Source to_wire(const jit::Source& source) {
  wire::Source message;
  message.set_text(source.text);
  message.set_architecture(source.architecture);
  message.set_toolchain(static_cast<int>(source.toolchain));
  message.set_wants_ptx(source.wants_ptx);
  message.mutable_options()->Add(source.options.begin(), source.options.end());
  message.set_entry(source.entry);
  message.mutable_files()->insert(source.files.begin(), source.files.end());
  message.mutable_include_folders()->Add(source.include_folders.begin(), source.include_folders.end());
  message.set_shown_folder(source.shown_folder);
  return message;
}

jit::Source from_wire(const wire::Source& source) {
  return {.text = source.text(),
          .architecture = source.architecture(),
          .toolchain = static_cast<jit::Toolchain>(source.toolchain()),
          .wants_ptx = source.wants_ptx(),
          .options = {source.options().begin(), source.options().end()},
          .entry = source.entry(),
          .files = {source.files().begin(), source.files().end()},
          .include_folders = {source.include_folders().begin(), source.include_folders().end()},
          .shown_folder = source.shown_folder()};
}

}  // namespace warptune::tuner
