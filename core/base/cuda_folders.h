// Where NVIDIA's libraries may lie when the loader does not know of them. Only folders that exist are listed.
#pragma once

#include <filesystem>
#include <string_view>
#include <vector>

namespace warptune {

/// The library folders of the installation that WARPTUNE_CUDA names.
std::vector<std::filesystem::path> chosen_cuda_folders();

/// Those of the toolkit, of the CUDA that warptune was built with, of a container's driver and of NVIDIA's Python
/// wheels, in that order.
std::vector<std::filesystem::path> usual_cuda_folders();

/// Those from which the first PyTorch among python_package_folders() loads NVIDIA's libraries.
std::vector<std::filesystem::path> pytorch_cuda_folders();

/// Where pip may have installed packages, those of the active Python first.
std::vector<std::filesystem::path> python_package_folders();

/// One of the toolkit's programs, such as nvcc: in WARPTUNE_CUDA, on the PATH, or in the usual places. Empty if absent.
std::filesystem::path find_cuda_program(std::string_view name);

/// The folders of the toolkit's own headers, such as cuda_fp16.h, that go with a library in `folder`.
std::vector<std::filesystem::path> cuda_header_folders(const std::filesystem::path& folder);

}  // namespace warptune
