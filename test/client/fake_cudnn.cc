// A cuDNN that knows only its version, which is in the file `version` beside it. If FAKE_LOADS names a file, it notes
// there the program's first argument and its own path.
#include <dlfcn.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>

namespace {

size_t load() {
  Dl_info own{};
  dladdr(reinterpret_cast<void*>(&load), &own);
  if (const char* log = std::getenv("FAKE_LOADS")) {
    std::ifstream command("/proc/self/cmdline");
    std::string role;
    std::getline(std::getline(command, role, '\0'), role, '\0');
    std::ofstream(log, std::ios::app) << role + ' ' + own.dli_fname + '\n';
  }
  size_t version = 0;
  std::ifstream(std::filesystem::path(own.dli_fname).replace_filename("version")) >> version;
  return version;
}

const size_t kVersion = load();

}  // namespace

extern "C" size_t cudnnGetVersion() { return kVersion; }  // NOLINT(readability-identifier-naming)
