#include "kernels/support/cuda_folders.h"

#include <unistd.h>

#include <algorithm>
#include <functional>
#include <string_view>

#include "kernels/support/environment.h"

namespace warptune {
namespace {

namespace fs = std::filesystem;
using Folders = std::vector<fs::path>;

void add_folder(Folders& folders, const fs::path& folder) {
  std::error_code ignored;
  if (fs::is_directory(folder, ignored) && std::ranges::find(folders, folder) == folders.end()) {
    folders.push_back(folder);
  }
}

/// In a fixed order, so that every process picks the same library.
Folders children_of(const fs::path& folder, std::string_view prefix = "") {
  Folders children;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end; entry.increment(error)) {
    if (entry->path().filename().string().starts_with(prefix)) children.push_back(entry->path());
  }
  std::ranges::sort(children, std::greater());
  return children;
}

void add_toolkit(Folders& folders, const fs::path& root) {
  if (root.empty()) return;
  add_folder(folders, root / "lib");
  add_folder(folders, root / "lib64");
  for (const fs::path& target : children_of(root / "targets")) add_folder(folders, target / "lib");
}

/// CUDA 13's wheels share nvidia/cu13/lib. CUDA 12's have a folder each, such as nvidia/cublas/lib.
void add_wheels(Folders& folders, const fs::path& python_prefix) {
  if (python_prefix.empty()) return;
  for (const fs::path& python : children_of(python_prefix / "lib", "python3")) {
    for (const char* packages : {"site-packages", "dist-packages"}) {
      for (const fs::path& wheel : children_of(python / packages / "nvidia")) add_folder(folders, wheel / "lib");
    }
  }
}

fs::path python_on_path() {
  const std::string path = environment_variable("PATH");
  for (size_t start = 0; start < path.size();) {
    const size_t end = std::min(path.find(':', start), path.size());
    fs::path python = fs::path(path.substr(start, end - start)) / "python3";
    if (python.is_absolute() && access(python.c_str(), X_OK) == 0) return python;
    start = end + 1;
  }
  return {};
}

}  // namespace

Folders chosen_cuda_folders() {
  Folders folders;
  const fs::path root = environment_variable("WARPTUNE_CUDA");
  add_folder(folders, root);
  add_toolkit(folders, root);
  return folders;
}

Folders usual_cuda_folders() {
  Folders folders;
  add_toolkit(folders, environment_variable("CUDA_HOME"));
  add_toolkit(folders, "/usr/local/cuda");
  add_toolkit(folders, WARPTUNE_BUILD_CUDA);
  add_folder(folders, "/usr/local/nvidia/lib64");

  add_wheels(folders, environment_variable("VIRTUAL_ENV"));
  // A virtualenv's python3 is a link to the interpreter that it was made from, and each has its own packages.
  const fs::path python = python_on_path();
  std::error_code ignored;
  add_wheels(folders, python.parent_path().parent_path());
  add_wheels(folders, fs::canonical(python, ignored).parent_path().parent_path());
  // Where the system's pip installs, for a user and for root.
  if (const fs::path home = environment_variable("HOME"); !home.empty()) add_wheels(folders, home / ".local");
  add_wheels(folders, "/usr/local");
  return folders;
}

}  // namespace warptune
