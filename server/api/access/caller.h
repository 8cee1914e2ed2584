#pragma once

#include <optional>
#include <string>

#include "server/api/access/peer.h"

namespace warptune::server {

/// Each may do all that those before it may.
enum class Role { kRead, kTune, kCustom };

/// Who makes one call. For one thread.
class Caller {
 public:
  /// A caller that came by the private socket.
  static Caller owner();
  static Caller with_token(std::string name, Role role);
  /// A caller of a server that asks for no tokens. `trusts_other_hosts` is that server's --insecure.
  static Caller without_token(Peer peer, bool trusts_other_hosts);

  [[nodiscard]] Role role() const { return role_; }
  [[nodiscard]] bool came_by_private_socket() const { return came_by_private_socket_; }

  /// Whether it has no token, and is not known to be the server's own user. Such a caller may look up and tune.
  [[nodiscard]] bool is_guest() const;

  /// Its token's name, or USER@HOST as the kernel tells it. Empty if neither is known.
  [[nodiscard]] std::string name() const;

  /// The `client` of a job that it submits under the name `claimed`. Only the server's own user chooses a name freely.
  [[nodiscard]] std::string job_client(const std::string& claimed) const;

  /// Its name. `claimed` stands in only for another host's caller of an insecure server.
  [[nodiscard]] std::string recorded_name(const std::string& claimed) const;

  /// Whether a job's `client` is this caller.
  [[nodiscard]] bool is(const std::string& client) const { return !client.empty() && client == name(); }

 private:
  /// Asks the kernel once, and only when the answer is needed, so that a lookup does not wait for it.
  [[nodiscard]] std::optional<uid_t> user() const;

  Role role_ = Role::kCustom;
  std::string token_name_;
  bool came_by_private_socket_ = false;
  bool is_trusted_ = true;  ///< Whoever its user is.
  mutable std::optional<Peer> unresolved_peer_;
  mutable std::optional<uid_t> user_;
};

}  // namespace warptune::server
