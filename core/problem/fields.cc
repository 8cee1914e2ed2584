#include "core/problem/fields.h"

#include <algorithm>
#include <charconv>

#include "core/base/fail.h"
#include "core/base/spelling.h"

namespace warptune {
namespace {

constexpr size_t kMaxFields = 128;

bool takes_text(std::string_view key) {
  return key == "epilogue" || key == "expr" || key == "activation" || key == "name";
}

std::string checked_key(std::string_view typed, const std::vector<std::string>& keys) {
  const size_t dot = typed.find('.');
  const std::string tensor(dot == std::string_view::npos ? "" : typed.substr(0, dot + 1));
  const std::vector<std::string> attributes = {tensor + "dtype", tensor + "strides", tensor + "offset"};
  const std::vector<std::string>& known = tensor.empty() ? keys : attributes;
  std::string key = tensor + lower_case(typed.substr(tensor.size()));
  if (std::ranges::find(known, key) != known.end()) return key;
  if (key == "strides" || key == "offset") {
    fail(Code::kInvalidArgument, "'{}' belongs to a tensor; name it, as in a.{}", typed, key);
  }
  if (key == "alpha" || key == "beta") {
    fail(Code::kInvalidArgument, "{} gets its value at launch; write epilogue=\"alpha * acc + beta * c\"", key);
  }
  fail(Code::kInvalidArgument, "unknown key '{}'; {}", typed, suggest(key, known));
}

}  // namespace

Fields::Fields(std::span<const std::string> words, const std::vector<std::string>& keys) {
  if (words.size() > kMaxFields) {
    fail(Code::kInvalidArgument, "the problem has {} words; give one problem, of at most {}", words.size(), kMaxFields);
  }
  for (const std::string& word : words) {
    const size_t equals = word.find('=');
    if (equals == std::string::npos || equals == 0) {
      const bool after_text = !fields_.empty() && takes_text(fields_.back().key);
      fail(Code::kInvalidArgument, "'{}' is not KEY=VALUE; {}", word,
           after_text ? fmt::format("put quotes around a value with spaces, as in {}=\"...\"", fields_.back().key)
                      : "write words like m=128, with no spaces around the =");
    }
    Field field{checked_key(std::string_view(word).substr(0, equals), keys), word.substr(equals + 1)};
    if (field.value.empty()) fail(Code::kInvalidArgument, "{} has no value; write one right after the =", field.key);
    fields_.push_back(std::move(field));
  }
  refuse_repeats();
}

void Fields::bind_tensors(const std::vector<std::string>& tensors) {
  for (Field& field : fields_) {
    const size_t dot = field.key.find('.');
    if (dot == std::string::npos) continue;
    const std::string typed = field.key.substr(0, dot);
    if (std::ranges::find(tensors, typed) != tensors.end()) continue;
    const auto alike = [&](const std::string& tensor) { return lower_case(tensor) == lower_case(typed); };
    if (std::ranges::count_if(tensors, alike) != 1) {
      fail(Code::kInvalidArgument, "{}: the problem has no tensor '{}'; {}", field.key, typed, suggest(typed, tensors));
    }
    field.key.replace(0, dot, *std::ranges::find_if(tensors, alike));
  }
  refuse_repeats();
}

std::optional<std::string> Fields::find(std::string_view key) const {
  for (const Field& field : fields_) {
    if (field.key == key) return field.value;
  }
  return std::nullopt;
}

std::optional<int64_t> Fields::find_extent(std::string_view key) const {
  const std::optional<std::string> value = find(key);
  if (!value) return std::nullopt;
  return parse_count(*value, key, INT32_MAX);
}

bool Fields::is_set(std::string_view key) const { return parse_count(find(key).value_or("0"), key, 1) == 1; }

std::string Fields::required(std::string_view key, std::string_view remedy) const {
  if (std::optional<std::string> value = find(key)) return std::move(*value);
  fail(Code::kInvalidArgument, "{} is missing; {}", key, remedy);
}

int64_t Fields::required_extent(std::string_view key, std::string_view remedy) const {
  return parse_count(required(key, remedy), key, INT32_MAX);
}

void Fields::refuse_repeats() const {
  for (size_t i = 0; i < fields_.size(); ++i) {
    for (size_t j = 0; j < i; ++j) {
      if (fields_[i].key == fields_[j].key) fail(Code::kInvalidArgument, "{} is given twice; keep one", fields_[i].key);
    }
  }
}

int64_t parse_count(std::string_view text, std::string_view what, int64_t limit) {
  int64_t value = 0;
  const char* first = text.data();
  const char* last = first + text.size();
  const auto [end, error] = std::from_chars(first, last, value);
  if (end != last || error == std::errc::invalid_argument) {
    fail(Code::kInvalidArgument, "{} is '{}', which is not a whole number; write digits only", what, text);
  }
  if (text.starts_with('-')) fail(Code::kInvalidArgument, "{} is negative ({}); it must be 0 or more", what, text);
  if (error != std::errc() || value > limit) {
    fail(Code::kInvalidArgument, "{} is too large ({}); it must be at most {}", what, text, limit);
  }
  return value;
}

}  // namespace warptune
