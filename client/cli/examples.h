// The examples that end each command's --help.
#pragma once

#include <string>
#include <string_view>

namespace warptune::cli {

/// A section of help for the command at `path`, such as "warptune db merge". Empty if it has no examples.
std::string examples_of(std::string_view path);

}  // namespace warptune::cli
