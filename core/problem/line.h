// Between the words of a problem and its message. Every problem, typed ones too, passes through read_words.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "core/problem/dtype.h"
#include "core/problem/problem.h"

namespace warptune {

/// The complete, valid problem that a line's words state. Throws kInvalidArgument.
v1::Problem read_words(const std::vector<std::string>& words);

/// Throws kInvalidArgument unless `label` can be a problem's name.
std::string checked_label(std::string label);

/// The shortest natural line that reads back as this problem, without its label.
std::string canonical_line(const v1::Problem& problem);

/// A sum of 8-bit products is never meant to be stored in 8 bits by default.
inline bool must_state_output_dtype(const v1::Problem& problem, v1::DataType dtype) {
  return format_of(dtype).bits <= 8 && has_accumulator(problem);
}

/// The type of a tensor that states none, given the line's `dtype`.
v1::DataType default_dtype(const v1::Problem& problem, int index, v1::DataType dtype);

}  // namespace warptune
