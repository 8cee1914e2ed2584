// The Tuner service over gRPC, with the standard health and reflection services.
#pragma once

#include <filesystem>
#include <memory>
#include <string>

#include "server/rpc/activity.h"

namespace warptune::server {

class Service;

class RpcServer {
 public:
  /// Listens on the Unix socket and, unless it is empty, on `address` (HOST:PORT; port 0 picks a free one).
  /// Throws kFailedPrecondition if it cannot. The references must outlive it.
  RpcServer(Service& service, Activity& activity, const std::filesystem::path& socket, const std::string& address,
            bool allow_custom = false);

  /// Gives the calls under way a moment to end.
  ~RpcServer();

  /// HOST:PORT with the port that was bound, or the socket's address if there is no other.
  [[nodiscard]] const std::string& address() const { return address_; }

 private:
  struct Running;

  std::unique_ptr<Running> running_;
  std::string address_;
};

}  // namespace warptune::server
