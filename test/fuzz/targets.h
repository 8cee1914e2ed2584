// A function for each parser. It takes any bytes, and checks what the parser promises of those that it accepts.
#pragma once

#include <map>
#include <stdexcept>
#include <string>
#include <string_view>

#include "warptune/error.h"

namespace warptune::fuzz {

using Target = void (*)(std::string_view bytes);

/// By the name of their folder in corpus/.
using Targets = std::map<std::string, Target>;

Targets problem_targets();
Targets spec_targets();
Targets table_targets();
Targets record_targets();

inline Targets all_targets() {
  Targets all;
  for (const auto some : {problem_targets, spec_targets, table_targets, record_targets}) all.merge(some());
  return all;
}

/// Whether the parser accepted the bytes. Any other outcome than a refusal as bad input is thrown on, as a fault.
inline bool accepts(Target target, std::string_view bytes) {
  try {
    target(bytes);
    return true;
  } catch (const Error& error) {
    if (error.code() != Code::kInvalidArgument || *error.what() == 0) throw;
    return false;
  }
}

/// `holds` may not refuse anything either.
template <class Promise>
void promise(const std::string& what, const Promise& holds) {
  try {
    if (holds()) return;
  } catch (const Error& error) {
    throw std::logic_error("broken: " + what + ": " + error.what());
  }
  throw std::logic_error("broken: " + what);
}

/// Passes over input that is allowed to take long, or that would reach beyond the target's own files.
inline void pass_over_if(bool is_unfit) {
  if (is_unfit) throw Error(Code::kInvalidArgument, "passed over");
}

/// The same for lines with a large sweep.
void pass_over_large_sweeps(std::string_view lines);

}  // namespace warptune::fuzz
