// Flat JSON objects as lines of CSV that are safe to open in a spreadsheet. The caller adds the line breaks.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>

namespace warptune {

std::string csv_header(const nlohmann::ordered_json& record);

/// Text that a spreadsheet would take for a formula, or would change, gets an apostrophe before it.
std::string csv_row(const nlohmann::ordered_json& record);

}  // namespace warptune
