// Keeps other sites' pages away. A browser sends its user's token for them too, but says whom it acts for.
#pragma once

#include <httplib.h>

#include <string>
#include <vector>

namespace warptune::server::web {

/// `names` are the server's own, with or without a port. Throws kPermissionDenied.
void check_origin(const httplib::Request& request, const std::vector<std::string>& names);

}  // namespace warptune::server::web
