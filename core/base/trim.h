#pragma once

#include <cstdint>
#include <filesystem>

namespace warptune {

/// If a cache's files take more than `limit_bytes`, removes the least recently used until they take nine tenths of it.
/// It touches only files that are named by a hash, and none that was written in the last minute. Never throws.
void trim_cache(const std::filesystem::path& folder, uint64_t limit_bytes);

}  // namespace warptune
