#pragma once

#include <httplib.h>

#include <condition_variable>
#include <list>
#include <memory>
#include <mutex>

#include "server/api/access/gate.h"

namespace warptune::server::web {

/// cpp-httplib's server, with connections that cannot hold up each other.
///
/// The library serves from a small pool of threads, which idle or slow clients fill. Here each connection has a thread
/// of its own and carries one request. When too many are open, the oldest that waits for its client is closed.
class HttpServer final : public httplib::Server {
 public:
  static constexpr size_t kMostConnections = 512;

  /// It speaks TLS if the gate has a certificate.
  explicit HttpServer(const Gate& gate);

  /// Closes the connections, and waits for the handlers under way. listen_after_bind() must have returned.
  ~HttpServer() override;

  /// Call it after binding. The library's backlog is 5, so in a burst a client would wait a second to be accepted.
  void deepen_backlog();

 private:
  struct Connection;

  bool process_and_close_socket(socket_t socket) override;
  void serve(Connection& connection);

  std::unique_ptr<httplib::SSLServer> tls_;  ///< Only its SSL_CTX is used.
  std::mutex mutex_;
  std::condition_variable connection_ended_;
  std::list<Connection> connections_;  ///< Oldest first.
};

}  // namespace warptune::server::web
