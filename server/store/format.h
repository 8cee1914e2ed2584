// The tables of every format that the database has had.
#pragma once

#include <span>
#include <string_view>

namespace warptune::server {

/// Script N takes a database from format N to N + 1, and format 0 is an empty file. A script that has been released
/// never changes: append one, and keep a database of the new format in test/data/formats.
std::span<const std::string_view> format_steps();

}  // namespace warptune::server
