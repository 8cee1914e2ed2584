// Which address leads where.
#pragma once

#include <httplib.h>

#include "server/web/views.h"

namespace warptune::server::web {

struct Reply {
  int status = 200;
  std::string type;
  std::string body;
  std::string file_name;  ///< Set for a download.
};

/// Throws an Error.
Reply route(const Site& site, const httplib::Request& request);

/// `{"error": MESSAGE}`, with the HTTP status that suits the code.
Reply error_reply(const Error& error);

}  // namespace warptune::server::web
