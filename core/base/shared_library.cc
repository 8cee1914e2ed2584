#include "core/base/shared_library.h"

#include <dlfcn.h>
#include <fmt/ranges.h>
#include <link.h>
#include <unistd.h>

#include <filesystem>

#include "core/base/cuda_folders.h"
#include "core/base/error_context.h"

namespace warptune {
namespace {

std::string file_of_handle(void* handle) {
  link_map* map = nullptr;
  return dlinfo(handle, RTLD_DI_LINKMAP, static_cast<void*>(&map)) == 0 ? map->l_name : "";
}

/// The toolkit's stubs have every symbol and do nothing. They are often on the loader's path, behind a link.
bool is_stub(const std::filesystem::path& file) {
  std::error_code ignored;
  return std::filesystem::canonical(file, ignored).parent_path().filename() == "stubs";
}

void* open_unless_stub(const std::string& name, int flags = 0) {
  void* handle = dlopen(name.c_str(), RTLD_NOW | RTLD_LOCAL | flags);
  if (handle == nullptr || !is_stub(file_of_handle(handle))) return handle;
  dlclose(handle);
  return nullptr;
}

/// `obstacle` gets the loader's reason if a file is there and cannot be opened.
void* open_in_folders(const std::vector<std::filesystem::path>& folders, std::string_view name, std::string& obstacle) {
  for (const std::filesystem::path& folder : folders) {
    const std::string file = folder / name;
    if (access(file.c_str(), F_OK) != 0 || is_stub(file)) continue;
    if (void* handle = dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL)) return handle;
    obstacle = dlerror();
  }
  return nullptr;
}

void* find_library(std::initializer_list<std::string_view> names, const std::vector<std::filesystem::path>& preferred,
                   std::string& obstacle) {
  // What the program has loaded, and then what the user chose, counts for more than the order of the names.
  for (const std::string_view name : names) {
    if (void* handle = open_unless_stub(std::string(name), RTLD_NOLOAD)) return handle;
  }
  for (const std::vector<std::filesystem::path>& folders : {chosen_cuda_folders(), preferred}) {
    for (const std::string_view name : names) {
      if (void* handle = open_in_folders(folders, name, obstacle)) return handle;
    }
  }
  for (const std::string_view name : names) {
    if (void* handle = open_unless_stub(std::string(name))) return handle;
    if (void* handle = open_in_folders(usual_cuda_folders(), name, obstacle)) return handle;
  }
  return nullptr;
}

/// The newest CUDA that the driver runs, such as 12040 for 12.4.
int driver_cuda_release() {
  const SharedLibrary driver({"libcuda.so.1"}, "the NVIDIA driver", "install it");
  int release = 0;
  return driver.function<int(int*)>("cuDriverGetVersion")(&release) == 0 ? release : 0;
}

}  // namespace

SharedLibrary::SharedLibrary(std::initializer_list<std::string_view> names, std::string_view what,
                             std::string_view remedy, const std::vector<std::filesystem::path>& preferred)
    : what_(what) {
  std::string obstacle;
  handle_ = find_library(names, preferred, obstacle);
  if (handle_ != nullptr) return;
  if (!obstacle.empty()) fail(Code::kFailedPrecondition, "cannot open {} ({}); {}", what, obstacle, remedy);
  fail(Code::kFailedPrecondition, "cannot find {} ({}); {}", what, fmt::join(names, " or "), remedy);
}

std::string SharedLibrary::file() const { return file_of_handle(handle_); }

void* SharedLibrary::symbol(const char* name) const {
  void* address = dlsym(handle_, name);
  if (address == nullptr) {
    fail(Code::kFailedPrecondition, "{} ({}) is too old to have {}; install a newer release", what_, file(), name);
  }
  return address;
}

SharedLibrary open_for_driver(std::string_view stem, std::string_view what, std::string_view wheel,
                              std::string_view other_remedy, const std::vector<std::filesystem::path>& preferred) {
  const std::string newer = fmt::format("{}.so.13", stem);
  const std::string older = fmt::format("{}.so.12", stem);
  const bool is_old = try_or_default(driver_cuda_release) / 1000 == 12;
  const std::string remedy = fmt::format("pip install {}{}, set WARPTUNE_CUDA to a CUDA {} installation, or {}", wheel,
                                         is_old ? "-cu12" : "", is_old ? "12" : "12 or 13", other_remedy);
  if (!is_old) return {{newer, older}, what, remedy, preferred};
  return {{older}, fmt::format("{}, in a release that a driver for CUDA 12 runs", what), remedy, preferred};
}

void load_ahead(const std::string& file) { open_unless_stub(file); }

}  // namespace warptune
