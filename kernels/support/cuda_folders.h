// Where NVIDIA's libraries may lie when the loader does not know of them. Only folders that exist are listed.
#pragma once

#include <filesystem>
#include <vector>

namespace warptune {

/// The library folders of the installation that WARPTUNE_CUDA names.
std::vector<std::filesystem::path> chosen_cuda_folders();

/// Those of the toolkit, of the CUDA that warptune was built with, of a container's driver and of NVIDIA's Python
/// wheels, in that order.
std::vector<std::filesystem::path> usual_cuda_folders();

}  // namespace warptune
