// The Tuner service over gRPC, with the standard health and reflection services.
#pragma once

#include <filesystem>
#include <memory>
#include <string>

#include "server/api/access/gate.h"
#include "server/api/activity.h"
#include "server/api/service.h"

namespace warptune::server {

class RpcServer {
 public:
  /// Listens on the Unix socket and on `address` (HOST:PORT; port 0 picks a free one), of which one may be empty.
  /// Throws kFailedPrecondition if it cannot. The references must outlive it.
  RpcServer(CurrentService service, const Gate& gate, Activity& activity, const std::filesystem::path& socket,
            const std::string& address);

  /// Gives the calls under way a moment to end.
  ~RpcServer();

  /// From now on the health service says NOT_SERVING.
  void report_unhealthy();

  /// HOST:PORT with the port that was bound, or the socket's address if there is no other.
  [[nodiscard]] const std::string& address() const { return address_; }

 private:
  struct Running;

  std::unique_ptr<Running> running_;
  std::string address_;
};

}  // namespace warptune::server
