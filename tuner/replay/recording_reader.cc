#include <absl/strings/ascii.h>
#include <google/protobuf/text_format.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <map>
#include <utility>

#include "core/base/fail.h"
#include "core/problem/problem.h"
#include "core/problem/result.h"
#include "tuner/replay/recording.h"

namespace warptune::tuner {
namespace {

/// Removes and returns what stands before the first `separator`.
std::string_view take_until(std::string_view& text, char separator) {
  const std::string_view head = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(text.size(), head.size() + 1));
  return head;
}

/// The words of one line, taken from the left.
class RecordingLine {
 public:
  explicit RecordingLine(std::string_view line) : rest_(line.substr(0, line.find_last_not_of(" \r") + 1)) {
    skip_spaces();
  }

  [[nodiscard]] bool done() const { return rest_.empty(); }
  std::string rest() { return std::string(std::exchange(rest_, {})); }

  std::string word() {
    if (done()) fail(Code::kInvalidArgument, "the line ends too soon");
    const std::string_view taken = take_until(rest_, ' ');
    skip_spaces();
    return std::string(taken == "-" ? "" : taken);
  }

  template <class Number = int32_t>
  Number number() {
    const std::string text = word();
    Number value{};
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
    if (error != std::errc() || end != text.data() + text.size()) {
      fail(Code::kInvalidArgument, "'{}' is not a number", text);
    }
    return value;
  }

  double time() {
    const auto value = number<double>();
    if (!std::isfinite(value) || value < 0) fail(Code::kInvalidArgument, "{} is not a time", value);
    return value;
  }

 private:
  void skip_spaces() { rest_.remove_prefix(std::min(rest_.size(), rest_.find_first_not_of(' '))); }

  std::string_view rest_;
};

class RecordingReader {
 public:
  void read(RecordingLine line) {
    if (line.done()) return;
    const std::string verb = line.word();
    if (verb.starts_with('#')) return;
    if (verb == "format") {
      if (line.number() != 1) fail(Code::kInvalidArgument, "it is in a newer format; upgrade warptune");
    } else if (verb == "device") {
      read_device(line);
    } else if (verb == "family") {
      read_family(line);
    } else if (verb == "compiler") {
      compiler_ = line.rest();
    } else if (verb == "driver") {
      driver_ = line.rest();
    } else if (verb == "timing") {
      read_timing_method(line);
    } else if (verb == "problem") {
      read_problem(line);
    } else {
      read_detail(verb, line);
    }
    if (!line.done()) fail(Code::kInvalidArgument, "unexpected '{}'", line.rest());
  }

  Recording finish() {
    if (recording_.device.name().empty()) fail(Code::kInvalidArgument, "it names no device");
    return std::move(recording_);
  }

 private:
  struct DeclaredFamily {
    v1::Trial blank;
    std::string keys;
  };

  void read_device(RecordingLine& line) {
    if (!google::protobuf::TextFormat::ParseFromString(line.rest(), &recording_.device)) {
      fail(Code::kInvalidArgument, "this is not a device description");
    }
  }

  void read_family(RecordingLine& line) {
    DeclaredFamily& family = families_[line.number()];
    family.blank.mutable_candidate()->set_family(line.word());
    family.blank.set_revision(line.word());
    family.blank.mutable_candidate()->set_library_version(line.number<uint64_t>());
    family.keys = line.word();
  }

  void read_timing_method(RecordingLine& line) {
    const std::optional<v1::TimingMethod> method = timing_method_named(line.word());
    if (!method) fail(Code::kInvalidArgument, "its timing is neither chained nor interleaved");
    timing_method_ = *method;
  }

  void read_problem(RecordingLine& line) {
    RecordedSearch& search = recording_.searches.emplace_back();
    search.problem = parse_problem(line.rest());
    search.result.set_problem(search.problem.text());
    search.result.set_name(search.problem.name());
    search.result.set_device(recording_.device.name());
    search.result.set_flops(flops_of(search.problem));
    search.result.set_bytes(traffic_bytes_of(search.problem));
    search.result.set_compiler(compiler_);
    search.result.set_driver(driver_);
    search.result.set_timing_method(timing_method_);
  }

  void read_detail(const std::string& verb, RecordingLine& line) {
    if (recording_.searches.empty()) fail(Code::kInvalidArgument, "'{}' stands before any problem", verb);
    RecordedSearch& search = recording_.searches.back();
    v1::Result& result = search.result;
    if (verb == "name") {
      result.set_name(line.rest());
    } else if (verb == "conditions") {
      v1::Conditions& state = *result.mutable_conditions();
      state.set_sm_clock_mhz(line.number());
      state.set_memory_clock_mhz(line.number());
      state.set_power_limit_w(line.number());
      state.set_temperature_c(line.number());
    } else if (verb == "copy") {
      result.mutable_conditions()->set_copy_us(line.time());
    } else if (verb == "search") {
      result.set_tried(line.number());
      result.set_failed(line.number());
      result.set_tie(line.number() != 0);
      result.set_search_seconds(line.time());
      result.set_measured_unix_ms(line.number<int64_t>());
    } else if (verb == "ok") {
      search.trials.push_back(read_timed(line));
    } else if (verb == "failed") {
      search.trials.push_back(read_failed(line));
    } else if (verb == "own") {
      *result.mutable_own() = read_winner(line);
    } else if (verb == "library") {
      *result.mutable_library() = read_winner(line);
    } else {
      fail(Code::kInvalidArgument, "unknown statement '{}'", verb);
    }
  }

  v1::Trial read_candidate(RecordingLine& line) const {
    const auto found = families_.find(line.number());
    if (found == families_.end()) fail(Code::kInvalidArgument, "its family is not declared");
    const std::string all_values = line.word();
    std::string_view keys = found->second.keys;
    std::string_view values = all_values;
    if (std::count(keys.begin(), keys.end(), ',') != std::count(values.begin(), values.end(), ',')) {
      fail(Code::kInvalidArgument, "its values do not line up with the keys {}", keys);
    }
    v1::Trial trial = found->second.blank;
    std::string& config = *trial.mutable_candidate()->mutable_config();
    while (!keys.empty()) {
      config += fmt::format("{}{}={}", config.empty() ? "" : ",", take_until(keys, ','), take_until(values, ','));
    }
    return trial;
  }

  v1::Trial read_timed(RecordingLine& line) const {
    v1::Trial trial = read_candidate(line);
    do {
      trial.mutable_timing()->add_samples_us(line.time());
    } while (!line.done());
    return trial;
  }

  v1::Trial read_failed(RecordingLine& line) const {
    v1::Trial trial = read_candidate(line);
    const std::string word = absl::AsciiStrToUpper(line.word());
    v1::Failure::Kind kind{};
    if (!v1::Failure::Kind_Parse("KIND_" + word, &kind)) fail(Code::kInvalidArgument, "unknown kind of failure");
    trial.mutable_failure()->set_kind(kind);
    trial.mutable_failure()->set_reason(line.rest());
    return trial;
  }

  v1::Trial read_winner(RecordingLine& line) const {
    v1::Trial trial = read_candidate(line);
    trial.set_finalist(true);
    trial.set_launch_digest(line.word());
    trial.mutable_timing()->set_median_us(line.time());
    trial.mutable_timing()->set_low_us(line.time());
    trial.mutable_timing()->set_high_us(line.time());
    trial.mutable_resources()->set_registers(line.number());
    trial.mutable_resources()->set_shared_bytes(line.number());
    return trial;
  }

  Recording recording_;
  std::map<int, DeclaredFamily> families_;
  std::string compiler_;
  std::string driver_;
  v1::TimingMethod timing_method_ = v1::TIMING_METHOD_CHAINED;
};

}  // namespace

Recording parse_recording(std::string_view text, std::string_view file) {
  RecordingReader reader;
  int line_number = 0;
  try {
    while (!text.empty()) {
      ++line_number;
      reader.read(RecordingLine(take_until(text, '\n')));
    }
    return reader.finish();
  } catch (const Error& error) {
    fail(Code::kInvalidArgument, "{}:{}: not a valid recording: {}", file, line_number, error.what());
  }
}

}  // namespace warptune::tuner
