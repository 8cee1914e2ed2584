// Keeps other sites' pages away. A browser sends its user's token for them too, but says whom it acts for.
#pragma once

#include <string>
#include <vector>

#include "server/web/request.h"

namespace warptune::server::web {

class Guard {
 public:
  /// `address` is the HOST:PORT that is listened on, and `hosts` are further names for it.
  Guard(const std::string& address, const std::vector<std::string>& hosts);

  /// Throws kPermissionDenied.
  void check(const Request& request) const;

 private:
  std::vector<std::string> names_;
};

}  // namespace warptune::server::web
