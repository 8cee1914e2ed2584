#pragma once

#include <filesystem>
#include <string_view>
#include <vector>

namespace warptune::server {

/// Writes DEVICE.recording and DEVICE.winners into `folder` from the device's current results, and returns their paths.
/// An empty `device` means the real one that was tuned last. It only reads the database, so a server may be running.
/// Throws kFailedPrecondition if the device has no results of its own.
std::vector<std::filesystem::path> write_shipped(const std::filesystem::path& database, std::string_view device,
                                                 const std::filesystem::path& folder);

}  // namespace warptune::server
