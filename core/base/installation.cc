#include "core/base/installation.h"

#include <dlfcn.h>
#include <link.h>

#include <system_error>

namespace warptune {
namespace {

namespace fs = std::filesystem;

/// The shared library that holds this code. Empty if the program itself does.
fs::path this_library() {
  Dl_info info{};
  link_map* map = nullptr;
  if (dladdr1(reinterpret_cast<void*>(&this_library), &info, reinterpret_cast<void**>(&map), RTLD_DL_LINKMAP) == 0) {
    return {};
  }
  return map->l_name;
}

}  // namespace

std::vector<fs::path> program_folders() {
  std::error_code ignored;
  std::vector<fs::path> folders;
  // The library's own programs come first: those beside an interpreter may be of another release.
  if (const fs::path library = this_library(); !library.empty()) {
    folders.push_back(fs::canonical(library, ignored).parent_path().parent_path() / "bin");
  }
  folders.push_back(fs::read_symlink("/proc/self/exe", ignored).parent_path());
  return folders;
}

fs::path own_package_folder() {
  const fs::path package = program_folders().front().parent_path();
  std::error_code ignored;
  return package.is_absolute() && fs::exists(package / "_native.py", ignored) ? package.parent_path() : fs::path();
}

}  // namespace warptune
