// d = einsum(spec, a, b).
#include "core/problem/contract/contract.h"

#include <algorithm>
#include <limits>
#include <map>

#include "core/base/fail.h"
#include "core/base/spelling.h"
#include "core/problem/operation.h"
#include "core/problem/problem.h"
#include "core/problem/words.h"

namespace warptune {
namespace {

constexpr int64_t kLargestModeCount = std::numeric_limits<int32_t>::max();

bool has_letter(std::string_view letters, char letter) { return letters.find(letter) != std::string_view::npos; }

bool is_ascii_letter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); }

/// As in NumPy, a spec with no output keeps the letters that stand once, in alphabetical order.
std::string explicit_spec(std::string spec) {
  std::erase(spec, ' ');
  if (spec.ends_with('-'))
    fail(Code::kInvalidArgument, "spec={} ends early, as if a shell took its > away; put it in quotes", spec);
  if (spec.find("->") != std::string::npos) return spec;
  std::string once = spec;
  std::erase_if(once, [&](char c) { return c == ',' || std::ranges::count(spec, c) > 1; });
  std::ranges::sort(once);
  return spec + "->" + once;
}

void check_spec(const v1::Contract& contract) {
  const std::string& spec = contract.spec();
  if (has_letter(spec, '.')) fail(Code::kInvalidArgument, "spec={} has an ellipsis; name each axis", spec);
  if (std::ranges::count(spec.substr(0, spec.find("->")), ',') != 1)
    fail(Code::kInvalidArgument, "spec={} must have two operands, as in spec=ik,kj->ij", spec);
  const auto [a, b, d] = letters_of(contract);
  for (const std::string& letters : {a, b, d}) {
    if (!std::ranges::all_of(letters, is_ascii_letter))
      fail(Code::kInvalidArgument, "spec={} has '{}'; name each axis by one letter", spec, letters);
    if (letters.size() > kMaxAxes)
      fail(Code::kInvalidArgument, "'{}' in spec has {} axes; a tensor has at most {}", letters, letters.size(),
           kMaxAxes);
  }
  for (const char letter : d) {
    if (std::ranges::count(d, letter) > 1)
      fail(Code::kInvalidArgument, "the output of spec={} has {} twice; keep one", spec, letter);
    if (!has_letter(a + b, letter))
      fail(Code::kInvalidArgument, "the output of spec={} has {}, and no operand has; remove it", spec, letter);
  }
  if (const size_t summed = distinct_letters(contract).size() - d.size(); summed > kMaxAxes)
    fail(Code::kInvalidArgument, "spec={} sums over {} letters; use at most {}", spec, summed, kMaxAxes);
}

void read_extents(const std::string& text, v1::Contract& contract) {
  const std::string letters = distinct_letters(contract);
  for (const std::string& item : split_list(text, ",")) {
    if (item.size() < 2 || item[1] != ':')
      fail(Code::kInvalidArgument, "'{}' in extents is not LETTER:EXTENT; write extents=i:8,j:64", item);
    if (!has_letter(letters, item[0]))
      fail(Code::kInvalidArgument, "extents has {}, and spec={} has not; remove it", item[0], contract.spec());
    const int64_t extent = parse_count(item.substr(2), fmt::format("the extent of {}", item[0]), kLargestModeCount);
    if (!contract.mutable_extents()->insert({item.substr(0, 1), extent}).second)
      fail(Code::kInvalidArgument, "extents has {} twice; keep one", item[0]);
  }
  for (const char letter : letters) {
    if (contract.extents().count(std::string{letter}) == 0)
      fail(Code::kInvalidArgument, "extents lacks {0}; add it, as in {0}:64", letter);
  }
}

/// The letters that the same tensors have become one index of a matrix product.
void check_group_sizes(const v1::Contract& contract) {
  const auto [a, b, d] = letters_of(contract);
  std::map<int, std::pair<std::string, double>> groups;
  for (const char letter : distinct_letters(contract)) {
    const int kind = has_letter(d, letter) ? (has_letter(a, letter) ? 1 : 0) + (has_letter(b, letter) ? 2 : 0) : 0;
    auto& [letters, count] = groups.try_emplace(kind, "", 1).first->second;
    letters += letter;
    count *= static_cast<double>(std::max<int64_t>(extent_of(contract, letter), 1));
    if (count > kLargestModeCount)
      fail(Code::kInvalidArgument, "the extents of '{}' multiply to {:.0f}; keep that under 2^31", letters, count);
  }
}

std::vector<LayoutWord> read_contract(const Fields& fields, v1::Problem& problem) {
  constexpr std::string_view kRemedy = "write, for example, spec=ik,kj->ij extents=i:8,j:8,k:64";
  v1::Contract& contract = *problem.mutable_contract();
  contract.set_spec(explicit_spec(fields.required("spec", kRemedy)));
  check_spec(contract);
  if (distinct_letters(contract).empty())
    fail(Code::kInvalidArgument, "spec has no letter; use an elementwise problem");
  read_extents(fields.required("extents", kRemedy), contract);
  check_group_sizes(contract);
  for (const char* name = "abd"; const std::string& letters : letters_of(contract)) {
    v1::Tensor& tensor = add_operand(problem, {name++, 1}, {});
    for (const char letter : letters) tensor.add_shape(extent_of(contract, letter));
  }
  return {};
}

std::vector<std::string> contract_size_words(const v1::Problem& problem) {
  const v1::Contract& contract = problem.contract();
  // A request's map is not checked yet, so every key of it is written.
  std::vector<std::string> extents;
  for (const auto& [letter, extent] : contract.extents()) extents.push_back(fmt::format("{}:{}", letter, extent));
  std::ranges::sort(extents, {}, [&](const std::string& item) { return contract.spec().find(item[0]); });
  return {"spec=" + contract.spec(), "extents=" + join(extents, ",")};
}

std::vector<std::string> contract_coordinates(const v1::Problem& problem) {
  const std::string letters = letters_of(problem.contract())[2];
  std::vector<std::string> names(letters.size());
  std::ranges::transform(letters, names.begin(), [](char letter) { return std::string{letter}; });
  return names;
}

double contract_flops(const v1::Problem& problem) {
  double flops = 2;
  for (const char letter : distinct_letters(problem.contract()))
    flops *= static_cast<double>(extent_of(problem.contract(), letter));
  return flops;
}

std::vector<std::string> summed_letters(const v1::Problem& problem) {
  const std::string output = letters_of(problem.contract())[2];
  std::vector<std::string> summed;
  for (const char letter : distinct_letters(problem.contract())) {
    if (!has_letter(output, letter)) summed.push_back({letter});
  }
  return summed;
}

int64_t contract_longest_sum(const v1::Problem& problem) {
  int64_t terms = 1;
  for (const std::string& letter : summed_letters(problem)) terms *= problem.contract().extents().at(letter);
  return terms;
}

/// In alphabetical order.
NamedSizes contract_sizes(const v1::Problem& problem) {
  NamedSizes sizes(problem.contract().extents().begin(), problem.contract().extents().end());
  std::ranges::sort(sizes);
  return sizes;
}

SizePoint contract_size_point(const v1::Problem& problem) {
  SizePoint point{"contract " + problem.contract().spec()};
  for (const auto& [letter, extent] : contract_sizes(problem)) point.position.push_back(log_size(extent));
  return point;
}

}  // namespace

std::array<std::string, 3> letters_of(const v1::Contract& contract) {
  const std::string& spec = contract.spec();
  const size_t comma = spec.find(','), arrow = spec.find("->");
  return {spec.substr(0, comma), spec.substr(comma + 1, arrow - comma - 1), spec.substr(arrow + 2)};
}

std::string distinct_letters(const v1::Contract& contract) {
  std::string letters;
  for (const char letter : contract.spec()) {
    if (is_ascii_letter(letter) && !has_letter(letters, letter)) letters += letter;
  }
  return letters;
}

const Operation& contract_operation() {
  static const Operation kContract = {
      .name = "contract",
      .kind = v1::Problem::kContract,
      .form = [](const v1::Problem&) { return Form::kContract; },
      .operands = {{OperandRole::kLeft}, {OperandRole::kRight}, {OperandRole::kOutput}},
      .keys = {"spec", "extents", "math"},
      .read = read_contract,
      .size_words = contract_size_words,
      .check_types = check_product_types,
      .coordinates = contract_coordinates,
      .summed_coordinates = summed_letters,
      .longest_sum = contract_longest_sum,
      .flops = contract_flops,
      .sizes = contract_sizes,
      .has_fixed_sizes = false,
      .size_point = contract_size_point,
  };
  return kContract;
}

}  // namespace warptune
