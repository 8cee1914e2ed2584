#include "server/api/access/caller.h"

#include <unistd.h>

#include <utility>

#include "core/base/users.h"

namespace warptune::server {

Caller Caller::owner() {
  Caller caller;
  caller.came_by_private_socket_ = true;
  caller.user_ = geteuid();
  return caller;
}

Caller Caller::with_token(std::string name, Role role) {
  Caller caller;
  caller.token_name_ = std::move(name);
  caller.role_ = role;
  return caller;
}

Caller Caller::without_token(Peer peer, bool trusts_other_hosts) {
  Caller caller;
  caller.is_trusted_ = trusts_other_hosts && !peer.ip.empty() && !peer.is_on_loopback();
  if (!caller.is_trusted_) caller.unresolved_peer_ = std::move(peer);
  return caller;
}

std::optional<uid_t> Caller::user() const {
  if (unresolved_peer_) user_ = std::exchange(unresolved_peer_, std::nullopt)->user();
  return user_;
}

bool Caller::is_guest() const { return !is_trusted_ && user() != geteuid(); }

std::string Caller::name() const {
  const std::optional<uid_t> known = user();
  return known ? user_at_host(*known) : token_name_;
}

std::string Caller::job_client(const std::string& claimed) const {
  return !claimed.empty() && user() == geteuid() ? claimed : recorded_name(claimed);
}

std::string Caller::recorded_name(const std::string& claimed) const {
  if (std::string known = name(); !known.empty()) return known;
  return is_trusted_ && !claimed.empty() ? claimed : "unknown";
}

}  // namespace warptune::server
