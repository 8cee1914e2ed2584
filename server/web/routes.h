// Which address leads where.
#pragma once

#include "server/web/views.h"

namespace warptune::server::web {

/// Throws an Error.
Reply route(const Site& site, const Request& request);

/// `{"error": MESSAGE}`, with the HTTP status that suits the code.
Reply error_reply(const Error& error);

}  // namespace warptune::server::web
