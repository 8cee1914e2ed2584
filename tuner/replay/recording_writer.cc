#include <fmt/ranges.h>
#include <google/protobuf/text_format.h>

#include <algorithm>
#include <cctype>
#include <map>

#include "core/base/fail.h"
#include "core/base/spelling.h"
#include "core/problem/result.h"
#include "tuner/replay/recording.h"

namespace warptune::tuner {
namespace {

std::string_view word_or_dash(std::string_view word) { return word.empty() ? "-" : word; }

std::string on_one_line(std::string text) {
  std::replace_if(text.begin(), text.end(), [](unsigned char c) { return std::iscntrl(c) != 0; }, ' ');
  return text;
}

/// "KIND_WRONG" gives "wrong".
std::string failure_word(v1::Failure::Kind kind) {
  return lower_case(v1::Failure::Kind_Name(kind).substr(std::string_view("KIND_").size()));
}

class RecordingWriter {
 public:
  void begin_search(const v1::Result& result) {
    body_ += '\n';
    if (result.compiler() != compiler_) line("compiler {}", compiler_ = result.compiler());
    if (result.driver() != driver_) line("driver {}", driver_ = result.driver());
    if (timing_word(result) != timing_) line("timing {}", timing_ = timing_word(result));
    line("problem {}", result.problem());
    if (!result.name().empty()) line("name {}", on_one_line(result.name()));
    if (!result.has_conditions()) return;
    const v1::Conditions& state = result.conditions();
    line("conditions {} {} {} {}", state.sm_clock_mhz(), state.memory_clock_mhz(), state.power_limit_w(),
         state.temperature_c());
    if (state.copy_us() > 0) line("copy {:.5g}", state.copy_us());
  }

  void add_trial(const v1::Trial& trial) {
    if (trial.has_failure()) {
      const v1::Failure& failure = trial.failure();
      line("failed {} {} {}", candidate_words(trial), failure_word(failure.kind()), on_one_line(failure.reason()));
    } else if (trial.timing().samples_us_size() > 0) {
      line("ok {} {:.4g}", candidate_words(trial), fmt::join(trial.timing().samples_us(), " "));
    }
  }

  void add_winners(const v1::Result& result) {
    line("search {} {} {:d} {:.3g} {}", result.tried(), result.failed(), result.tie(), result.search_seconds(),
         result.measured_unix_ms());
    if (result.has_own()) add_winner("own", result.own());
    if (result.has_library()) add_winner("library", result.library());
  }

  /// `legend` explains the statements that only this kind of file has.
  [[nodiscard]] std::string text(std::string_view title, std::string_view legend, const v1::Device& device) const {
    google::protobuf::TextFormat::Printer printer;
    printer.SetSingleLineMode(true);
    std::string fields;
    printer.PrintToString(device, &fields);
    return fmt::format(
        "# {}. Written by `warptuned --write-shipped`.\n"
        "# family INDEX NAME REVISION LIBRARY_VERSION KEYS\n"
        "# conditions SM_MHZ MEMORY_MHZ WATTS CELSIUS\n"
        "# copy US\n"
        "{}format 1\ndevice {}\n{}{}",
        title, legend, trimmed(fields), declarations_, body_);
  }

 private:
  template <class... Args>
  void line(fmt::format_string<Args...> format, Args&&... args) {
    body_ += fmt::format(format, std::forward<Args>(args)...) + '\n';
  }

  void add_winner(std::string_view role, const v1::Trial& trial) {
    const v1::Timing& timing = trial.timing();
    line("{} {} {} {:.5g} {:.5g} {:.5g} {} {}", role, candidate_words(trial), word_or_dash(trial.launch_digest()),
         timing.median_us(), timing.low_us(), timing.high_us(), trial.resources().registers(),
         trial.resources().shared_bytes());
  }

  /// "INDEX VALUES". Declares the family if this is its first use.
  std::string candidate_words(const v1::Trial& trial) {
    const v1::Candidate& candidate = trial.candidate();
    std::string keys;
    std::string values;
    for (std::string_view rest = candidate.config(); !rest.empty();) {
      const std::string_view item = rest.substr(0, rest.find(','));
      rest.remove_prefix(std::min(rest.size(), item.size() + 1));
      const size_t equals = item.find('=');
      if (equals == std::string_view::npos || item.find(' ') != std::string_view::npos) {
        fail(Code::kInternal, "cannot record the configuration '{}': it is not key=value,...", candidate.config());
      }
      keys.append(item.substr(0, equals)).append(rest.empty() ? "" : ",");
      values.append(item.substr(equals + 1)).append(rest.empty() ? "" : ",");
    }
    const std::string family = fmt::format("{} {} {} {}", candidate.family(), word_or_dash(trial.revision()),
                                           candidate.library_version(), word_or_dash(keys));
    const auto [entry, is_new] = families_.try_emplace(family, families_.size());
    if (is_new) declarations_ += fmt::format("family {} {}\n", entry->second, family);
    return fmt::format("{} {}", entry->second, word_or_dash(values));
  }

  std::map<std::string, size_t> families_;
  std::string declarations_;
  std::string body_;
  std::string compiler_;
  std::string driver_;
  std::string_view timing_;
};

}  // namespace

std::string format_recording(const Recording& recording) {
  RecordingWriter writer;
  for (const RecordedSearch& search : recording.searches) {
    writer.begin_search(search.result);
    for (const v1::Trial& trial : search.trials) writer.add_trial(trial);
  }
  return writer.text("Searches on a real GPU, for --replay",
                     "# ok FAMILY VALUES SAMPLE_US...\n"
                     "# failed FAMILY VALUES KIND REASON\n",
                     recording.device);
}

std::string format_winners(const Recording& recording) {
  RecordingWriter writer;
  for (const RecordedSearch& search : recording.searches) {
    writer.begin_search(search.result);
    writer.add_winners(search.result);
  }
  return writer.text("Winners on a real GPU, for lookups",
                     "# search TRIED FAILED TIE SECONDS UNIX_MS\n"
                     "# own|library FAMILY VALUES LAUNCH_DIGEST MEDIAN_US LOW_US HIGH_US REGISTERS SHARED_BYTES\n",
                     recording.device);
}

}  // namespace warptune::tuner
