#pragma once

#include <functional>
#include <memory>

#include "server/api/access/gate.h"
#include "server/api/front.h"
#include "server/api/service.h"

namespace warptune::server {

using OpenFront = std::function<std::unique_ptr<Front>(const CurrentService&, const Gate&)>;

/// The life of a server: it takes the database, serves until `interrupted` turns true, and leaves cleanly.
/// An embedded one also leaves when it is idle or another server wants the database, and does not start if the
/// database is being served already. A read-only one takes no database, and has no private socket.
/// If the database is deleted or replaced, an embedded server leaves, and any other fails its health checks and writes.
void serve(const Options& options, Host host, const std::function<bool()>& interrupted,
           const OpenFront& open_front = {});

}  // namespace warptune::server
