// Who may do what. docs/security.md has the rules.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "server/api/access/caller.h"
#include "server/base/options.h"

namespace warptune::server {

struct Tls {
  std::string certificates;  ///< In PEM, the server's own first.
  std::string key;
};

/// The same for gRPC and HTTP. No error or log line holds a token, or any part of the token file.
class Gate {
 public:
  /// Reads the files. Throws kInvalidArgument.
  explicit Gate(const Security& security = {});

  /// Throws kInvalidArgument if HOST:PORT is not on loopback and something is missing for that.
  void check_may_listen(const std::string& address, std::string_view flag) const;

  /// `authorization` is the header of that name: "Bearer TOKEN", or Basic with the token as its password.
  /// Throws kUnauthenticated.
  [[nodiscard]] Caller identify(std::string_view authorization, Peer peer) const;

  [[nodiscard]] bool allows(const Caller& caller, Role role) const;
  /// Throws kPermissionDenied instead.
  void require(const Caller& caller, Role role) const;

  [[nodiscard]] const Security& security() const { return security_; }
  [[nodiscard]] const std::optional<Tls>& tls() const { return tls_; }

 private:
  struct Token {
    std::string hash;
    Caller caller;
  };

  void read_tokens();

  Security security_;
  std::vector<Token> tokens_;
  std::optional<Tls> tls_;
};

}  // namespace warptune::server
