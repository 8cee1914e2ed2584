#pragma once

#include <filesystem>
#include <vector>

namespace warptune {

/// Where warptune's programs may be: the bin/ that goes with libwarptune, if this code is in it, and then the folder of
/// the running program.
std::vector<std::filesystem::path> program_folders();

/// The site-packages that this copy of warptune is in. Empty unless it came from a wheel.
std::filesystem::path own_package_folder();

}  // namespace warptune
