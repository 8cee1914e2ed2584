#include "core/problem/sweep.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <limits>
#include <string>
#include <unordered_set>
#include <utility>

#include "core/base/fail.h"
#include "core/base/spelling.h"
#include "core/problem/commas.h"
#include "core/problem/fields.h"
#include "core/problem/line.h"
#include "core/problem/words.h"

namespace warptune {
namespace {

constexpr int64_t kLargestSweptValue = std::numeric_limits<int64_t>::max();
constexpr size_t kMaxSweepBytes = size_t{64} << 20;

/// In front of a value, it says that its commas list values.
constexpr std::string_view kSweepMark = "sweep:";

/// These are never swept, though their values may start with a digit.
constexpr auto kUnsweptKeys =
    std::to_array<std::string_view>({"name", "count", "kernel", "spec", "scalars", "epilogue", "activation", "expr"});
/// These are swept, though their values are words.
constexpr auto kSweptWordKeys = std::to_array<std::string_view>({"dtype", "pass", "layout", "a", "b", "d"});
/// These have a value for each axis, which other programs join by commas.
constexpr auto kPerAxisKeys = std::to_array<std::string_view>({"size", "filter", "stride", "pad", "dilation", "shape"});

/// A word of the line, and the KEY=VALUE words that take its place in turn.
struct SweptWord {
  size_t position;
  std::vector<std::string> choices;
};

[[noreturn]] void refuse_sweep_size(std::string_view what) {
  fail(Code::kInvalidArgument, "the sweep of {} makes more than {} problems; take larger steps, as in 1..4096:*2", what,
       kMaxSweepSize);
}

/// FIRST..LAST, FIRST..LAST:STEP or FIRST..LAST:*FACTOR.
void append_swept_range(std::string_view range, std::string_view what, std::vector<std::string>& values) {
  const size_t dots = range.find(".."), colon = std::min(range.find(':', dots), range.size());
  const auto number = [&](std::string_view text, std::string_view part) {
    return parse_count(text, fmt::format("the {} of {}={}", part, what, range), kLargestSweptValue);
  };
  const int64_t first = number(range.substr(0, dots), "start");
  const int64_t last = number(range.substr(dots + 2, colon - dots - 2), "end");
  const std::string_view stride = colon < range.size() ? range.substr(colon + 1) : "1";
  const bool multiplies = stride.starts_with('*');
  const int64_t step = number(stride.substr(multiplies ? 1 : 0), "step");
  if (last < first) fail(Code::kInvalidArgument, "{}={} runs backwards; put the smaller end first", what, range);
  if (multiplies ? step < 2 || first == 0 : step == 0) {
    fail(Code::kInvalidArgument, "{}={} never gets to its end; {}", what, range,
         multiplies ? "start at 1 or more, and multiply by 2 or more" : "give a step of 1 or more");
  }
  for (int64_t value = first;; value = multiplies ? value * step : value + step) {
    if (values.size() >= kMaxSweepSize) refuse_sweep_size(what);
    values.push_back(std::to_string(value));
    if (value > (multiplies ? last / step : last - step)) return;
  }
}

std::vector<std::string> swept_values(std::string_view sweep, std::string_view what) {
  const bool is_marked = sweep.starts_with(kSweepMark);
  if (is_marked) sweep.remove_prefix(kSweepMark.size());
  std::vector<std::string> values;
  for (const std::string& item : split_list(sweep, ",")) {
    if (item.empty()) {
      fail(Code::kInvalidArgument, "{}={} has a comma with no value beside it; remove it, or the space after it", what,
           sweep);
    }
    if (!values.empty() && item.size() > 1 && item[0] == '0' && item[1] >= '0' && item[1] <= '9') {
      fail(Code::kInvalidArgument, "{}={} seems to have a thousands separator; remove it, since a comma lists values",
           what, sweep);
    }
    if (item.find("..") == std::string::npos) {
      values.push_back(item);
    } else {
      append_swept_range(item, what, values);
    }
  }
  if (values.empty()) fail(Code::kInvalidArgument, "the sweep of {} has no value; give some, such as 1,16", what);
  if (!is_marked) refuse_grouped_digits(what, sweep);
  return values;
}

/// How many axes the line's `size` has. 0 if it has none.
size_t spatial_axes(const std::vector<MarkedWord>& words) {
  for (const MarkedWord& word : words) {
    const std::string text = lower_case(word.text);
    if (text.starts_with("size=")) return split_list(text.substr(0, text.find(',')), "x").size();
  }
  return 0;
}

/// Whether a tensor with these extents has few enough elements for any GPU's memory.
bool may_be_one_shape(const std::vector<std::string>& extents) {
  constexpr size_t kMostAxes = 8;
  constexpr double kMostElements = 0x1p40;
  double elements = 1;
  for (const std::string& extent : extents) elements *= std::strtod(extent.c_str(), nullptr);
  return extents.size() <= kMostAxes && elements <= kMostElements;
}

/// Refuses plain numbers that could as well be one for each axis, as pad=1,0 is in PyTorch.
void refuse_listed_axes(const std::string& key, const std::string& value, size_t axes) {
  constexpr size_t kMostSpatialAxes = 3;
  if (value.find_first_not_of("0123456789,") != std::string::npos) return;
  const std::vector<std::string> items = split_list(value, ",");
  const std::string name = lower_case(key);
  const bool fits = name == "shape"  ? may_be_one_shape(items)
                    : name == "size" ? items.size() <= kMostSpatialAxes
                                     : items.size() == axes;
  // These have messages of their own.
  if (std::ranges::any_of(items,
                          [](const std::string& item) { return item.empty() || (item.size() > 1 && item[0] == '0'); }))
    return;
  if (!fits && std::ranges::adjacent_find(items) == items.end()) return;
  const bool may_be_one = (name == "shape" || name == "size") && items[0].size() <= 3 && items.back().size() == 3 &&
                          value.size() % 4 == items[0].size();
  fail(Code::kInvalidArgument,
       "{0}={1} is ambiguous: write {0}={2} for one value on each axis, {3}or {0}=sweep:{1} for several problems", key,
       value, join(items, "x"), may_be_one ? fmt::format("{}={} for one number, ", key, join(items, "")) : "");
}

/// Empty if the word is no sweep.
std::vector<std::string> swept_choices(const MarkedWord& word, size_t axes) {
  const size_t equals = word.text.find('=');
  if (word.quoted || equals == std::string::npos) return {};
  const std::string key = word.text.substr(0, equals), value = word.text.substr(equals + 1);
  const auto is_among = [&](const auto& keys) { return std::ranges::count(keys, lower_case(key)) > 0; };
  if (value.find(',') == std::string::npos && value.find("..") == std::string::npos) return {};
  const bool is_numeric = (value[0] >= '0' && value[0] <= '9') || value.starts_with(kSweepMark);
  if (is_numeric ? is_among(kUnsweptKeys) : !is_among(kSweptWordKeys)) return {};

  if (is_among(kPerAxisKeys)) refuse_listed_axes(key, value, axes);
  std::vector<std::string> choices = swept_values(value, key);
  for (std::string& choice : choices) choice.insert(0, key + "=");
  return choices;
}

/// Puts the combination with this number into `words`, and reads them.
v1::Problem read_combination(const std::vector<SweptWord>& sweeps, size_t number, std::vector<std::string>& words) {
  for (auto sweep = sweeps.rbegin(); sweep != sweeps.rend(); ++sweep) {
    words[sweep->position] = sweep->choices[number % sweep->choices.size()];
    number /= sweep->choices.size();
  }
  try {
    return read_words(words);
  } catch (const Error& error) {
    if (sweeps.empty()) throw;
    std::vector<std::string> chosen;
    for (const SweptWord& sweep : sweeps) chosen.push_back(words[sweep.position]);
    fail(error.code(), "at {} of the sweep: {}", join(chosen, " "), error.what());
  }
}

struct SweptLine {
  std::vector<std::string> words;
  std::vector<SweptWord> sweeps;
  size_t combinations = 1;
};

SweptLine swept_line(std::string_view line) {
  SweptLine swept;
  size_t problem_bytes = 0;
  const std::vector<MarkedWord> words = split_marked_words(line);
  const size_t axes = spatial_axes(words);
  for (const MarkedWord& word : words) {
    if (std::vector<std::string> choices = swept_choices(word, axes); !choices.empty()) {
      swept.combinations *= choices.size();
      if (swept.combinations > kMaxSweepSize) refuse_sweep_size("this line");
      problem_bytes += std::ranges::max(choices, {}, &std::string::size).size();
      swept.sweeps.push_back({swept.words.size(), std::move(choices)});
    } else {
      problem_bytes += word.text.size();
    }
    swept.words.push_back(word.text);
  }
  if (swept.combinations * problem_bytes > kMaxSweepBytes) {
    fail(Code::kInvalidArgument, "the sweep makes more than {} MiB of problems; take larger steps, or shorten the line",
         kMaxSweepBytes >> 20);
  }
  return swept;
}

}  // namespace

size_t sweep_size(std::string_view line) { return swept_line(line).combinations; }

std::vector<v1::Problem> expand_sweep(std::string_view line) {
  auto [words, sweeps, combinations] = swept_line(line);
  std::vector<v1::Problem> problems;
  std::unordered_set<std::string> seen;
  for (size_t number = 0; number < combinations; ++number) {
    v1::Problem problem = read_combination(sweeps, number, words);
    if (seen.insert(problem.text()).second) problems.push_back(std::move(problem));
  }
  return problems;
}

std::vector<int64_t> expand_numbers(std::string_view sweep, std::string_view what) {
  std::vector<int64_t> numbers;
  for (const std::string& value : swept_values(sweep, what)) {
    numbers.push_back(parse_count(value, what, kLargestSweptValue));
  }
  return numbers;
}

}  // namespace warptune
