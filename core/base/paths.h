// Where warptune keeps things. The server and its clients must agree on these.
#pragma once

#include <array>
#include <filesystem>
#include <string_view>

namespace warptune {

/// `flag` if it is not empty, else WARPTUNE_DB, else $XDG_DATA_HOME/warptune/results.db. Absolute, with links resolved.
std::filesystem::path database_path(std::string_view flag);

/// WARPTUNE_CACHE, else $XDG_CACHE_HOME/warptune.
std::filesystem::path cache_path();

/// The file that the database's owner holds an exclusive flock on.
std::filesystem::path lock_path(const std::filesystem::path& database);

/// The file that a server locks while it waits for an embedded owner to give way.
std::filesystem::path succession_path(const std::filesystem::path& database);

/// What SQLite and the server append to a database's name for the files that they keep beside it.
inline constexpr std::array<std::string_view, 5> kDatabaseCompanions{"-wal", "-shm", "-journal", ".lock", ".next"};

/// The Unix socket on which the database's owner listens, in a folder that only this user can enter.
std::filesystem::path socket_path(const std::filesystem::path& database);

/// A folder in `shared` that only this user can enter: warptune-UID or, if another user has taken that name,
/// warptune-UID.N. Throws kFailedPrecondition.
std::filesystem::path private_folder_in(const std::filesystem::path& shared);

/// A stand-in server answers reads without writing the database: from an empty one if it does not exist, or from an
/// upgraded copy if it has an older format. This is the name that it locks and listens for in place of the database's.
/// The name changes whenever the database's file does, and no database is made there.
std::filesystem::path stand_in_path(const std::filesystem::path& database);

/// Another of warptune's programs: beside this program, or in bin/ beside the folder of this library.
/// Throws kFailedPrecondition.
std::filesystem::path program_path(std::string_view name);

/// The site-packages that this copy of warptune is in. Empty unless it came from a wheel.
std::filesystem::path own_package_folder();

}  // namespace warptune
