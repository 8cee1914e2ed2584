#pragma once

#include <sys/types.h>

#include <optional>
#include <string>

namespace warptune::server {

/// The other end of a TCP connection to this server.
struct Peer {
  std::string ip;  ///< In digits, without brackets.
  int port = 0;
  int server_port = 0;

  /// Also for an IPv4 address that is mapped into IPv6.
  [[nodiscard]] bool is_on_loopback() const;

  /// The user whose process holds that end, according to the kernel. Empty if it is on another host, has been closed,
  /// or cannot be told for another reason. It reads the host's table of sockets, which takes milliseconds.
  [[nodiscard]] std::optional<uid_t> user() const;
};

}  // namespace warptune::server
