#include "client/cli/programs.h"

#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <filesystem>

#include "core/base/descriptor.h"
#include "core/base/environment.h"
#include "core/base/fail.h"
#include "core/base/paths.h"

namespace warptune::cli {
namespace {

std::filesystem::path own_folder() { return std::filesystem::read_symlink("/proc/self/exe").parent_path(); }

/// A Python expression for a path, whatever bytes it has.
std::string python_path(const std::filesystem::path& path) {
  std::string escaped;
  for (const unsigned char byte : path.native()) escaped += fmt::format("\\x{:02x}", byte);
  return fmt::format("os.fsdecode(b'{}')", escaped);
}

std::string chosen_python() {
  if (std::string named = environment_variable("WARPTUNE_PYTHON"); !named.empty()) return named;
  for (const char* name : {"python3", "python"}) {
    if (const std::filesystem::path beside = own_folder() / name; access(beside.c_str(), X_OK) == 0) return beside;
  }
  return "python3";
}

}  // namespace

std::vector<char*> argv_of(std::vector<std::string>& words) {
  std::vector<char*> pointers(words.size() + 1);
  std::ranges::transform(words, pointers.begin(), [](std::string& word) { return word.data(); });
  return pointers;
}

void exec_program(std::string_view name, std::vector<std::string> arguments) {
  arguments.insert(arguments.begin(), program_path(name).native());
  execv(arguments.front().c_str(), argv_of(arguments).data());
  fail(Code::kFailedPrecondition, "cannot start {}: {}", arguments.front(), error_text());
}

std::string last_line_of(std::string output) {
  output.erase(output.find_last_not_of('\n') + 1);
  return output.substr(output.rfind('\n') + 1);
}

std::string without_program_name(const std::string& message) {
  constexpr std::string_view kPrefix = "warptuned: ";
  return message.substr(message.starts_with(kPrefix) ? kPrefix.size() : 0);
}

std::string python_import_of(std::string_view module) {
  return fmt::format(R"(import os, sys
_home, _path = {}, sys.path[:]
_places = [os.path.join(_home, each) for each in ("python", "../client/python", "lib/python3/dist-packages", "..")]
sys.path += [each for each in _places if os.path.isfile(os.path.join(each, "warptune", "_capture.py"))][:1]
try:
    from warptune import {}
finally:
    sys.path[:] = _path
)",
                     python_path(own_folder().parent_path()), module);
}

std::vector<std::string> python_command(std::string_view module, const std::vector<std::string>& arguments) {
  // With -c, Python would let files of the current folder stand in for modules.
  const std::string code = fmt::format("import sys\nsys.path[:] = filter(None, sys.path)\n{}sys.exit({}.main())\n",
                                       python_import_of(module), module);
  std::vector<std::string> words{chosen_python(), "-c", code};
  words.insert(words.end(), arguments.begin(), arguments.end());
  return words;
}

void exec_python(std::string_view module, const std::vector<std::string>& arguments) {
  std::vector<std::string> words = python_command(module, arguments);
  std::fflush(nullptr);
  execvp(words.front().c_str(), argv_of(words).data());
  fail(Code::kFailedPrecondition, "cannot start {}: {}; set WARPTUNE_PYTHON to a Python 3.10 or later", words.front(),
       error_text());
}

}  // namespace warptune::cli
