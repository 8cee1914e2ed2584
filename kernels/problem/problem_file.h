#pragma once

#include <string_view>
#include <vector>

#include "warptune/v1/problem.pb.h"

namespace warptune {

/// Reads a file of problems, one a line, in whichever encoding and line ending an editor saved it. Blank lines and
/// `#` comments are skipped, so the result may be empty. Throws kInvalidArgument, starting with "FILE:LINE: ".
std::vector<v1::Problem> parse_problem_file(std::string_view bytes, std::string_view file_name);

}  // namespace warptune
