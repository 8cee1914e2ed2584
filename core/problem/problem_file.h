#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "warptune/v1/problem.pb.h"

namespace warptune {

/// Reads a file of problems, one a line, in whichever encoding and line ending an editor saved it. Blank lines and
/// `#` comments are skipped, so the result may be empty. Sweeps are expanded, and duplicates merged.
/// Throws kInvalidArgument, starting with "FILE:LINE: ".
std::vector<v1::Problem> parse_problem_file(std::string_view bytes, std::string_view file_name);

/// The canonical line with the problem's count, and perhaps its name. It reads back as the same problem.
std::string labelled_line(const v1::Problem& problem, bool with_name);

}  // namespace warptune
