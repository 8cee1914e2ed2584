// Measurements as text: a recording of whole searches, or their winners alone. One statement a line:
//
//   format 1
//   device FIELDS                                 a Device, in Protobuf's text format
//   family INDEX NAME REVISION VERSION KEYS       declares INDEX; VERSION is a library's, else 0
//   compiler TEXT, driver TEXT                    these hold for the problems after them
//   timing chained|interleaved                    so does this; before the first, they are chained
//   problem LINE                                  the rest belong to the last problem
//   name LABEL
//   conditions SM_MHZ MEMORY_MHZ WATTS CELSIUS
//   copy US
//   ok INDEX VALUES SAMPLE_US...                  in a recording
//   failed INDEX VALUES KIND REASON               in a recording
//   search TRIED FAILED TIE SECONDS UNIX_MS       among winners
//   own|library INDEX VALUES DIGEST MEDIAN_US LOW_US HIGH_US REGISTERS SHARED_BYTES
//
// KEYS and VALUES are comma-separated and line up. "-" stands for an empty word, and "#" starts a comment line.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "warptune/v1/problem.pb.h"
#include "warptune/v1/results.pb.h"

namespace warptune::tuner {

struct RecordedSearch {
  v1::Problem problem;
  v1::Result result;              ///< From a recording, it has no winners.
  std::vector<v1::Trial> trials;  ///< From a recording, their timings hold samples only. From winners, empty.
};

struct Recording {
  v1::Device device;
  std::vector<RecordedSearch> searches;
};

/// Every trial of every search.
std::string format_recording(const Recording& recording);

/// The best own kernel and the best library of every search.
std::string format_winners(const Recording& recording);

/// Reads either. Throws kInvalidArgument, naming `file` and the line.
Recording parse_recording(std::string_view text, std::string_view file);

}  // namespace warptune::tuner
