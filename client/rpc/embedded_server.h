// The server that a client starts for itself when it is given no address.
#pragma once

#include <filesystem>

namespace warptune::client {

/// What a call may do to the database's file.
enum class Intent {
  kList,   ///< Neither create it nor upgrade its format.
  kRead,   ///< Upgrade it, if it exists.
  kStore,  ///< Create or upgrade it.
};

/// Whether the database does not exist, and is not to be created. Only a stand-in can answer then: a server that
/// leaves the database's file alone.
bool needs_stand_in(const std::filesystem::path& database, Intent intent);

/// Returns the socket on which the owner of `database`, or its stand-in, accepts connections, and starts one if need
/// be. Any number of processes may call this at once. Throws with the server's last log line if it cannot start.
std::filesystem::path ensure_embedded_server(const std::filesystem::path& database, Intent intent);

}  // namespace warptune::client
