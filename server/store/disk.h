#pragma once

#include <filesystem>

namespace warptune::server {

/// Whether other hosts may see the file too, so that neither shared memory nor a lock can be relied on.
/// WARPTUNE_NETWORK_DISK=1 says so of a kind of file system that is not known here. The file's folder must exist.
bool is_on_network_disk(const std::filesystem::path& file);

}  // namespace warptune::server
