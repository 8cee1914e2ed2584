// The server that a client starts for itself when it is given no address.
#pragma once

#include <filesystem>

namespace warptune::client {

/// Returns once the owner of `database` accepts connections at socket_path(database), and starts one if need be.
/// Any number of processes may call this at once. Throws with the server's last words if it cannot start.
void ensure_embedded_server(const std::filesystem::path& database);

}  // namespace warptune::client
