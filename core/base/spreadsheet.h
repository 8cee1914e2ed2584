// Keeps users' text from becoming a formula in a spreadsheet.
#pragma once

#include <string_view>

namespace warptune {

/// Whether a spreadsheet may evaluate a cell with this text. An apostrophe before the text prevents that.
bool may_be_formula(std::string_view text);

}  // namespace warptune
