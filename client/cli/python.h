// Reaching warptune's Python package from the program.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace warptune::cli {

/// Python statements that import `warptune.MODULE` as MODULE, and leave sys.path as it was. The package may be
/// that Python's own, or that of this program's bundle, checkout, .deb or wheel.
std::string python_import_of(std::string_view module);

/// The command that runs `warptune.MODULE.main()` in WARPTUNE_PYTHON, else the python beside this program, else
/// python3.
std::vector<std::string> python_command(std::string_view module, const std::vector<std::string>& arguments);

/// Becomes that command.
[[noreturn]] void exec_python(std::string_view module, const std::vector<std::string>& arguments);

}  // namespace warptune::cli
