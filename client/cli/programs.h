// Starts other programs: warptuned, warptune-worker and warptune's Python package.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace warptune::cli {

/// Returns the null-terminated array that exec takes. It points into `words`.
std::vector<char*> argv_of(std::vector<std::string>& words);

/// Replaces this process with one of warptune's programs.
[[noreturn]] void exec_program(std::string_view name, std::vector<std::string> arguments);

std::string last_line_of(std::string output);

/// Removes the "warptuned: " that starts that program's errors.
std::string without_program_name(const std::string& message);

/// Python statements that import `warptune.MODULE` as MODULE, and leave sys.path as it was. The package may be
/// that Python's own, or that of this program's bundle, checkout, .deb or wheel.
std::string python_import_of(std::string_view module);

/// The command that runs `warptune.MODULE.main()` in WARPTUNE_PYTHON, else the python beside this program, else
/// python3.
std::vector<std::string> python_command(std::string_view module, const std::vector<std::string>& arguments);

/// Replaces this process with python_command(module, arguments).
[[noreturn]] void exec_python(std::string_view module, const std::vector<std::string>& arguments);

}  // namespace warptune::cli
