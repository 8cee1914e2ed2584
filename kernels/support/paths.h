// Where warptune keeps things. The server and its clients must agree on these.
#pragma once

#include <filesystem>
#include <string_view>

namespace warptune {

/// `flag` if it is not empty, else WARPTUNE_DB, else $XDG_DATA_HOME/warptune/results.db. Absolute, with links resolved.
std::filesystem::path database_path(std::string_view flag);

/// WARPTUNE_CACHE, else $XDG_CACHE_HOME/warptune.
std::filesystem::path cache_path();

/// The file that the database's owner holds an exclusive flock on.
std::filesystem::path lock_path(const std::filesystem::path& database);

/// The Unix socket on which the database's owner listens, in a folder that only this user can enter.
std::filesystem::path socket_path(const std::filesystem::path& database);

/// Another of warptune's programs: beside this program, or in bin/ beside the folder of this library.
/// Throws kFailedPrecondition.
std::filesystem::path program_path(std::string_view name);

}  // namespace warptune
