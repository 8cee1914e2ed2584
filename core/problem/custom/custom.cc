#include "core/problem/custom/custom.h"

#include <algorithm>
#include <cctype>
#include <cmath>
#include <map>

#include "core/base/fail.h"
#include "core/base/spelling.h"
#include "core/expr/lexer.h"
#include "core/problem/fields.h"
#include "core/problem/line.h"
#include "core/problem/objective.h"
#include "core/problem/operation.h"

namespace warptune {
namespace {

constexpr size_t kLongestCustomWord = 256;

/// It needs no quotes, in a shell or in a line.
bool is_plain_word(std::string_view word) {
  return !word.empty() && word.size() <= kLongestCustomWord && std::ranges::all_of(word, [](unsigned char c) {
    return std::isalnum(c) != 0 || std::string_view("_-.+:/").find(static_cast<char>(c)) != std::string_view::npos;
  });
}

/// 1_000, 1e3 and 01000 are all 1000.
std::string canonical_size(const std::string& value) {
  std::string digits = value;
  std::erase(digits, '_');
  if (const auto whole = parse_number<int64_t>(digits)) return std::to_string(*whole);
  const std::optional<double> real = parse_number<double>(digits);
  const bool is_whole = real && std::abs(*real) < 0x1p53 && *real == std::floor(*real);
  return is_whole && digits.find_first_of("eE") != std::string::npos ? std::to_string(static_cast<int64_t>(*real))
                                                                     : value;
}

void write_custom_text(v1::Problem& problem) {
  v1::Custom& custom = *problem.mutable_custom();
  if (!is_plain_word(custom.kernel())) {
    fail(Code::kInvalidArgument, "a custom problem needs kernel=NAME, of letters, digits and _-.; '{}' is none",
         custom.kernel());
  }
  // With any other value it is a size like the rest.
  if (const auto word = custom.sizes().find("objective"); word != custom.sizes().end()) {
    const std::string objective = lower_case(word->second);
    if (objective == "energy") problem.set_least_energy(true);
    if (objective == "energy" || objective == "time") custom.mutable_sizes()->erase("objective");
  }
  std::string text = "custom kernel=" + custom.kernel();
  for (const auto& [key, value] : std::map<std::string, std::string>(custom.sizes().begin(), custom.sizes().end())) {
    if (!expr::is_name(key) || key == "kernel" || key == "name" || key == "count")
      fail(Code::kInvalidArgument, "'{}' cannot name a size; choose another name, of letters, digits and _", key);
    if (!is_plain_word(value)) fail(Code::kInvalidArgument, "{}={} is not a size; give a number or a word", key, value);
    text += fmt::format(" {}={}", key, (*custom.mutable_sizes())[key] = canonical_size(value));
  }
  problem.set_text(with_objective(text, objective_of(problem)));
}

/// The problem has no tensors until it is bound to its definition.
v1::Problem read_custom(const Operation& /*operation*/, std::span<const std::string> words) {
  v1::Problem problem;
  auto& sizes = *problem.mutable_custom()->mutable_sizes();
  for (const std::string& word : words) {
    const size_t equals = word.find('=');
    if (equals == std::string::npos) fail(Code::kInvalidArgument, "'{}' is not a size; write it as n=1000", word);
    if (!sizes.insert({word.substr(0, equals), word.substr(equals + 1)}).second)
      fail(Code::kInvalidArgument, "{} is given twice; keep one", word.substr(0, equals));
  }
  const auto take = [&](const std::string& key) {
    std::string value = sizes[key];
    sizes.erase(key);
    return value;
  };
  problem.mutable_custom()->set_kernel(take("kernel"));
  problem.set_name(checked_label(take("name")));
  if (const std::string count = take("count"); !count.empty())
    problem.set_count(parse_count(count, "count", INT64_MAX));
  write_custom_text(problem);
  return problem;
}

/// It keeps the definition, the cases and the revision, and drops what the server sets.
v1::Problem normalize_custom(const v1::Problem& problem) {
  const v1::Custom& given = problem.custom();
  v1::Problem normal;
  if (!given.kernel().empty() || problem.text().empty()) {
    normal.mutable_custom()->set_kernel(given.kernel());
    *normal.mutable_custom()->mutable_sizes() = given.sizes();
    write_custom_text(normal);
  }
  if (!problem.text().empty()) {
    const std::string typed = with_objective(normal.text(), v1::OBJECTIVE_TIME);
    const bool least_energy = normal.least_energy();
    normal = parse_problem(problem.text());
    if (!normal.has_custom() || (!typed.empty() && typed != with_objective(normal.text(), v1::OBJECTIVE_TIME))) {
      fail(Code::kInvalidArgument, "the problem's text is '{}', but its typed fields say '{}'; give only one of them",
           normal.text(), typed.empty() ? "custom" : typed);
    }
    if (least_energy) aim_at_least_energy(normal);
  }
  if (given.has_definition()) *normal.mutable_custom()->mutable_definition() = given.definition();
  *normal.mutable_custom()->mutable_cases() = given.cases();
  normal.mutable_custom()->set_revision(given.revision());
  return normal;
}

/// A buffer that is both read and written crosses the bus twice.
double custom_traffic_bytes(const v1::Problem& problem) {
  if (problem.custom().has_computes()) return traffic_bytes_of(problem.custom().computes());
  int64_t bytes = footprint_bytes_of(problem);
  for (const v1::Kernel::Buffer& buffer : problem.custom().definition().buffers()) {
    if (buffer.access() == v1::Kernel::Buffer::ACCESS_INOUT)
      bytes += span_bytes(problem.tensors(tensor_index(problem, buffer.name())));
  }
  return static_cast<double>(bytes);
}

NamedSizes custom_sizes(const v1::Problem& problem) {
  NamedSizes sizes;
  for (const auto& [key, word] : problem.custom().sizes()) {
    if (const auto size = parse_number<int64_t>(word); size && *size >= 0) sizes.emplace_back(key, *size);
  }
  return sizes;
}

}  // namespace

const Operation& custom_operation() {
  static const Operation kCustom = {
      .name = "custom",
      .kind = v1::Problem::kCustom,
      .form = [](const v1::Problem&) { return Form::kCustom; },
      .coordinates = [](const v1::Problem&) { return std::vector<std::string>(); },
      .extents = [](const v1::Problem&) { return std::vector<int64_t>(); },
      .flops = [](const v1::Problem& problem) { return problem.custom().flops(); },
      .traffic_bytes = custom_traffic_bytes,
      .sizes = custom_sizes,
      .parse = read_custom,
      .normalize = normalize_custom,
  };
  return kCustom;
}

std::vector<std::pair<std::string, std::string>> split_config(std::string_view config) {
  std::vector<std::pair<std::string, std::string>> items;
  int depth = 0;
  for (size_t start = 0, end = 0; end <= config.size(); ++end) {
    if (end < config.size()) {
      depth += std::string_view("<([{").find(config[end]) != std::string_view::npos;
      depth -= std::string_view(">)]}").find(config[end]) != std::string_view::npos && depth > 0;
      if (config[end] != ',' || depth > 0) continue;
    }
    const std::string_view item = trimmed(config.substr(start, end - start));
    start = end + 1;
    if (item.empty()) continue;
    const size_t equals = item.find('=');
    if (equals == std::string_view::npos) fail(Code::kInvalidArgument, "'{}' is not KEY=VALUE; write it so", item);
    items.emplace_back(trimmed(item.substr(0, equals)), trimmed(item.substr(equals + 1)));
  }
  return items;
}

}  // namespace warptune
