#pragma once

#include <functional>

#include "server/host.h"
#include "server/options.h"

namespace warptune::server {

/// The life of a server: it takes the database, serves until `interrupted` turns true, and leaves cleanly.
/// An embedded one also leaves when it is idle or another server wants the database, and does not start if the
/// database is being served already.
void serve(const Options& options, Host host, const std::function<bool()>& interrupted);

}  // namespace warptune::server
