#include "core/base/paths.h"

#include <dlfcn.h>
#include <link.h>
#include <pwd.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <system_error>
#include <vector>

#include "core/base/environment.h"
#include "core/base/fail.h"
#include "core/base/files.h"
#include "core/base/hash.h"

namespace warptune {
namespace {

namespace fs = std::filesystem;

fs::path home_folder(std::string_view remedy) {
  if (const std::string home = environment_variable("HOME"); !home.empty()) return home;
  passwd entry{};
  passwd* found = nullptr;
  std::array<char, 16384> strings{};
  getpwuid_r(geteuid(), &entry, strings.data(), strings.size(), &found);
  if (found == nullptr) fail(Code::kFailedPrecondition, "this user has no home folder; set HOME or {}", remedy);
  return entry.pw_dir;
}

/// The XDG specification says to ignore a relative path in its variables.
fs::path xdg_folder(const char* variable, std::string_view under_home) {
  const fs::path folder = environment_variable(variable);
  return (folder.is_absolute() ? folder : home_folder(variable) / under_home) / "warptune";
}

/// Also follows a link to a file that does not exist yet, so that the answer is the same once it does.
fs::path resolve_links(const fs::path& path) {
  std::error_code error;
  fs::path resolved = fs::absolute(path, error);
  while (!error) {
    resolved = fs::weakly_canonical(resolved, error);  // A cycle of links fails here.
    if (error) break;
    std::error_code not_a_link;
    const fs::path target = fs::read_symlink(resolved, not_a_link);
    if (not_a_link) return resolved;
    resolved = resolved.parent_path() / target;
  }
  fail(Code::kInvalidArgument, "cannot use {} as the database: {}; choose another with --db", path.string(),
       error.message());
}

bool is_private_folder(const fs::path& folder) {
  struct stat status{};
  return lstat(folder.c_str(), &status) == 0 && S_ISDIR(status.st_mode) && status.st_uid == geteuid() &&
         (status.st_mode & (S_IRWXG | S_IRWXO)) == 0;
}

/// The shared library that holds this code. Empty if the program itself does.
fs::path this_library() {
  Dl_info info{};
  link_map* map = nullptr;
  if (dladdr1(reinterpret_cast<void*>(&this_library), &info, reinterpret_cast<void**>(&map), RTLD_DL_LINKMAP) == 0) {
    return {};
  }
  return map->l_name;
}

/// Where warptune's programs may be: the bin/ that goes with libwarptune, if this code is in it, and then the folder of
/// the running program.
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

}  // namespace

fs::path database_path(std::string_view flag) {
  fs::path path = flag.empty() ? environment_variable("WARPTUNE_DB") : std::string(flag);
  if (path.empty()) path = xdg_folder("XDG_DATA_HOME", ".local/share") / "results.db";
  return resolve_links(path);
}

fs::path cache_path() {
  const std::string chosen = environment_variable("WARPTUNE_CACHE");
  return fs::absolute(chosen.empty() ? xdg_folder("XDG_CACHE_HOME", ".cache") : fs::path(chosen));
}

fs::path lock_path(const fs::path& database) { return database.string() + ".lock"; }

fs::path succession_path(const fs::path& database) { return database.string() + ".next"; }

fs::path private_folder_in(const fs::path& shared) {
  const std::string name = fmt::format("warptune-{}", geteuid());
  if (is_private_folder(shared / name)) return shared / name;
  // One that was made earlier stays in use, even if a name before it has become free since.
  for (const fs::path& earlier : children_of(shared, name + ".")) {
    if (is_private_folder(earlier)) return earlier;
  }
  for (int64_t taken = 0;; ++taken) {
    fs::path folder = shared / (taken == 0 ? name : fmt::format("{}.{}", name, taken));
    const bool is_new = mkdir(folder.c_str(), S_IRWXU) == 0;
    if (!is_new && errno != EEXIST) {
      fail(Code::kFailedPrecondition, "cannot make {}: {}; make {} writable", folder.string(), error_text(),
           shared.string());
    }
    if (is_private_folder(folder)) return folder;
    if (is_new) {
      fail(Code::kFailedPrecondition, "{} cannot hold a folder that only this user can enter; mount a tmpfs there",
           shared.string());
    }
  }
}

// The socket is not under TMPDIR or XDG_RUNTIME_DIR, which differ between one user's login shell, cron jobs and
// services.
fs::path socket_path(const fs::path& database) {
  return private_folder_in("/tmp") / (sha256(database.string()).substr(0, 32) + ".sock");
}

fs::path stand_in_path(const fs::path& database) {
  return socket_path(database.string() + " " + file_state(database)).replace_extension(".stand-in");
}

fs::path program_path(std::string_view name) {
  const std::vector<fs::path> folders = program_folders();
  for (const fs::path& folder : folders) {
    if (folder.is_absolute() && access((folder / name).c_str(), X_OK) == 0) return folder / name;
  }
  fail(Code::kFailedPrecondition, "{} is missing from {}; build or install all of warptune", name,
       folders.front().string());
}

fs::path own_package_folder() {
  const fs::path package = program_folders().front().parent_path();
  std::error_code ignored;
  return package.is_absolute() && fs::exists(package / "_native.py", ignored) ? package.parent_path() : fs::path();
}

}  // namespace warptune
