// Opens gRPC channels to a server, with TLS and a token where they are needed.
#pragma once

#include <memory>
#include <string>

namespace grpc {
class Channel;
class ClientContext;
}  // namespace grpc

namespace warptune::client {

struct Credentials {
  std::string token;  ///< Empty means WARPTUNE_TOKEN, else what the file WARPTUNE_TOKEN_FILE holds.
  std::string ca;     ///< A file of certificates to trust. Empty means WARPTUNE_CA, else the system's.
};

class Route {
 public:
  /// `address` is HOST:PORT, tls://HOST:PORT or unix:PATH. Throws kInvalidArgument, also for a token that would cross
  /// the network in the clear, unless WARPTUNE_INSECURE is 1.
  Route(const std::string& address, Credentials credentials);

  [[nodiscard]] bool uses_tls() const { return uses_tls_; }
  [[nodiscard]] std::shared_ptr<grpc::Channel> open() const;
  void authorize(grpc::ClientContext& context) const;

 private:
  bool uses_tls_;
  std::string target_;
  std::string trusted_;
  std::string token_;
};

}  // namespace warptune::client
