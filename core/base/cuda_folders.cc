#include "core/base/cuda_folders.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <string_view>

#include "core/base/environment.h"
#include "core/base/files.h"
#include "core/base/paths.h"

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

void add_toolkit(Folders& folders, const fs::path& root) {
  if (root.empty()) return;
  add_folder(folders, root / "lib");
  add_folder(folders, root / "lib64");
  for (const fs::path& target : children_of(root / "targets")) add_folder(folders, target / "lib");
}

void add_packages(Folders& folders, const fs::path& python_prefix) {
  if (python_prefix.empty()) return;
  for (const fs::path& python : children_of(python_prefix / "lib", "python3")) {
    for (const char* packages : {"site-packages", "dist-packages"}) add_folder(folders, python / packages);
  }
}

// CUDA 13's wheels share nvidia/cu13/lib. CUDA 12's have a folder each, such as nvidia/cublas/lib.
void add_wheels(Folders& folders, const fs::path& packages) {
  for (const fs::path& wheel : children_of(packages / "nvidia")) add_folder(folders, wheel / "lib");
}

/// The interpreter as it was named, if this process is one. /proc/self/exe would lead out of its virtualenv.
fs::path running_python() {
  std::error_code ignored;
  const fs::path program = fs::absolute(program_invocation_name, ignored);
  const bool is_python = program.filename().native().starts_with("python");
  return is_python && fs::equivalent(program, "/proc/self/exe", ignored) ? program : fs::path();
}

Folders folders_in(const char* variable) {
  const std::string path = environment_variable(variable);
  Folders folders;
  for (size_t start = 0; start < path.size();) {
    const size_t end = std::min(path.find(':', start), path.size());
    if (path[start] == '/') add_folder(folders, path.substr(start, end - start));
    start = end + 1;
  }
  return folders;
}

fs::path program_in(const Folders& folders, std::string_view name) {
  const auto found =
      std::ranges::find_if(folders, [&](const fs::path& each) { return access((each / name).c_str(), X_OK) == 0; });
  return found == folders.end() ? fs::path() : *found / name;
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
  for (const fs::path& packages : python_package_folders()) add_wheels(folders, packages);
  return folders;
}

Folders pytorch_cuda_folders() {
  Folders folders;
  for (const fs::path& packages : python_package_folders()) {
    add_folder(folders, packages / "torch/lib");
    if (folders.empty()) continue;
    add_wheels(folders, packages);
    break;
  }
  return folders;
}

Folders python_package_folders() {
  Folders folders = folders_in("PYTHONPATH");
  add_folder(folders, own_package_folder());
  add_packages(folders, running_python().parent_path().parent_path());
  add_packages(folders, environment_variable("VIRTUAL_ENV"));
  // A virtualenv's python3 is a link to the interpreter that it was made from, and each has its own packages.
  const fs::path python = program_in(folders_in("PATH"), "python3");
  std::error_code ignored;
  add_packages(folders, python.parent_path().parent_path());
  add_packages(folders, fs::canonical(python, ignored).parent_path().parent_path());
  // Where the system's pip installs, for a user and for root.
  if (const fs::path home = environment_variable("HOME"); !home.empty()) add_packages(folders, home / ".local");
  add_packages(folders, "/usr/local");
  return folders;
}

fs::path find_cuda_program(std::string_view name) {
  Folders folders;
  for (const fs::path& libraries : chosen_cuda_folders()) add_folder(folders, libraries.parent_path() / "bin");
  for (const fs::path& folder : folders_in("PATH")) add_folder(folders, folder);
  for (const fs::path& libraries : usual_cuda_folders()) add_folder(folders, libraries.parent_path() / "bin");
  for (const fs::path& packages : python_package_folders()) {
    for (const fs::path& wheel : children_of(packages / "nvidia")) add_folder(folders, wheel / "bin");
    add_folder(folders, packages / "triton/backends/nvidia/bin");
  }
  return program_in(folders, name);
}

Folders cuda_header_folders(const fs::path& folder) {
  Folders headers;
  const fs::path root = folder.parent_path();
  for (const char* below :
       {"include", "include/cccl", "../cuda_runtime/include", "../cuda_nvcc/include", "../cuda_cccl/include"})
    add_folder(headers, root / below);
  return headers;
}

}  // namespace warptune
