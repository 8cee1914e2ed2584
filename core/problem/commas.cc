#include "core/problem/commas.h"

#include <algorithm>
#include <bit>
#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "core/base/fail.h"
#include "core/base/spelling.h"
#include "core/problem/words.h"

namespace warptune {
namespace {

using Items = std::vector<std::string>;

/// Empty unless all are whole numbers with no leading zero.
std::vector<uint64_t> listed_numbers(const Items& items) {
  constexpr size_t kMostDigits = 18;
  std::vector<uint64_t> numbers;
  for (const std::string& item : items) {
    if (item.empty() || item.size() > kMostDigits || item[0] == '0' ||
        item.find_first_not_of("0123456789") != std::string::npos) {
      return {};
    }
    numbers.push_back(std::stoull(item));
  }
  return numbers;
}

bool only_rises_or_falls(const std::vector<uint64_t>& numbers) {
  return std::ranges::adjacent_find(numbers, std::greater_equal()) == numbers.end() ||
         std::ranges::adjacent_find(numbers, std::less_equal()) == numbers.end();
}

/// Whether the items, with their commas, are one number with its thousands grouped and no usual sweep.
bool is_doubtful(std::string_view key, const Items& items) {
  if (items.size() < 2 || items[0].size() > 3 || listed_numbers({items[0]}).empty()) return false;
  const auto is_group = [](const std::string& item) { return item.size() == 3 && item.find('.') == std::string::npos; };
  if (!std::ranges::all_of(std::span(items).subspan(1), is_group)) return false;
  const std::string text = join(items, ",");
  // These are also the vocabularies of Llama 3 and T5, which are no count of rows.
  const bool counts_rows = key == "m" || key == "batch" || key == "--tokens";
  return !is_usual_sweep(text) || (!counts_rows && (text == "128,256" || text == "32,128"));
}

/// The part of a list that may be one number, or nothing.
Items doubtful_part(std::string_view key, const Items& items) {
  if (is_doubtful(key, items)) return items;
  const std::vector<uint64_t> numbers = listed_numbers(items);
  if (!numbers.empty() && only_rises_or_falls(numbers)) return {};
  // A list that is out of order may be a list of grouped numbers, as 768,1,536 is.
  for (auto first = items.begin(); first != items.end();) {
    const auto last = std::find_if(first + 1, items.end(), [](const std::string& item) { return item.size() != 3; });
    if (Items part(first, last); is_doubtful(key, part)) return part;
    first = last;
  }
  return {};
}

/// As in 112x112,224x224. A comma inside a number would leave the values with different numbers of axes.
bool lists_whole_shapes(std::string_view value) {
  const Items shapes = split_list(value, ",");
  const auto axes = [](const std::string& shape) { return split_list(shape, "xX").size(); };
  return std::ranges::all_of(shapes,
                             [&](const auto& shape) { return axes(shape) > 1 && axes(shape) == axes(shapes[0]); });
}

}  // namespace

bool is_usual_sweep(std::string_view text) {
  const std::vector<uint64_t> numbers = listed_numbers(split_list(text, ","));
  if (numbers.size() < 2 || !only_rises_or_falls(numbers)) return false;
  const auto are_multiples_of = [&](uint64_t step) {
    return std::ranges::all_of(numbers, [&](uint64_t number) { return number == 1 || number % step == 0; });
  };
  return std::ranges::all_of(numbers, [](uint64_t number) { return std::has_single_bit(number); }) ||
         (numbers.size() > 2 && (are_multiples_of(8) || are_multiples_of(10)));
}

void refuse_grouped_digits(std::string_view key, std::string_view value) {
  if (lists_whole_shapes(value)) return;
  // Each run of numbers and commas is judged alone, so that the end of a range counts too: 1..16,384.
  std::string runs(value);
  for (size_t at = 0; (at = runs.find("..", at)) != std::string::npos;) runs.replace(at, 2, "  ");
  std::ranges::replace_if(runs, [](char c) { return c != ',' && c != '.' && (c < '0' || c > '9'); }, ' ');
  for (const std::string& run : split_list(runs, " ")) {
    const Items part = doubtful_part(lower_case(key), split_list(run, ","));
    if (part.empty()) continue;
    fail(Code::kInvalidArgument,
         "{0}={1} is ambiguous: the comma in {2} may be a thousands separator or list values; write {3} for one "
         "number, or {0}=sweep:{1} for several",
         key, value, join(part, ","), join(part, ""));
  }
}

}  // namespace warptune
