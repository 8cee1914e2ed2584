#include <algorithm>
#include <random>

#include "core/base/fail.h"
#include "core/base/spelling.h"
#include "core/problem/custom/custom.h"
#include "core/spec/definition.h"
#include "kernels/ops/custom/custom.h"

namespace warptune::kernels::custom {
namespace {

/// A search for an allowed choice goes in order at first, and then at random.
constexpr int kChoicesInOrder = 100'000, kMostChoicesTried = 2'000'000;

bool is_precompiled(const v1::Kernel& kernel) { return kernel.compiler() == v1::Kernel::COMPILER_TRITON; }

}  // namespace

ConfigSpace::ConfigSpace(const v1::Problem& problem, const v1::Device& device)
    : kernel_(problem.custom().definition()), names_(spec::names_of(problem, device)) {
  if (is_precompiled(kernel_)) {
    if (kernel_.variants().empty()) fail(Code::kInvalidArgument, "the kernel has no variants; give at least one");
    values_.emplace_back();
    for (const v1::Kernel::Variant& variant : kernel_.variants()) values_.front().push_back({variant.config()});
    return;
  }
  for (const v1::Kernel::Parameter& parameter : kernel_.parameters()) {
    std::ranges::transform(parameter.values(), std::back_inserter(values_.emplace_back()), spec::Value::read);
    names_.emplace_back(parameter.name(), spec::Value());
  }
  for (const std::string& constraint : kernel_.constraints()) constraints_.emplace_back(constraint);
}

double ConfigSpace::size() const {
  double size = 1;
  for (const std::vector<spec::Value>& each : values_) size *= static_cast<double>(each.size());
  return size;
}

const spec::Names& ConfigSpace::names(const Choice& choice) const {
  for (size_t n = 0; n < choice.size() && !is_precompiled(kernel_); ++n)
    names_[names_.size() - choice.size() + n].second = values_[n][choice[n]];
  return names_;
}

const std::string* ConfigSpace::broken_constraint(const Choice& choice) const {
  const spec::Names& known = names(choice);
  for (int n = 0; const spec::HostFormula& constraint : constraints_) {
    try {
      if (!constraint(known).is_true()) return &kernel_.constraints(n);
    } catch (const Error& error) {
      fail(error.code(), "a constraint fails for {}: {}", candidate(choice).config(), error.what());
    }
    ++n;
  }
  return nullptr;
}

bool ConfigSpace::advance(Choice& choice) const {
  for (size_t n = choice.size(); n-- > 0; choice[n] = 0) {
    if (++choice[n] < std::ssize(values_[n])) return true;
  }
  return false;
}

v1::Candidate ConfigSpace::candidate(const Choice& choice) const {
  std::vector<std::string> items;
  if (is_precompiled(kernel_)) items.push_back(kernel_.variants(choice.front()).config());
  for (int n = 0; n < kernel_.parameters_size() && !is_precompiled(kernel_); ++n)
    items.push_back(kernel_.parameters(n).name() + "=" + kernel_.parameters(n).values(choice[n]));
  v1::Candidate candidate;
  candidate.set_family(std::string(kFamily));
  candidate.set_config(join(items, ","));
  return candidate;
}

std::vector<std::optional<int>> ConfigSpace::pins_of(std::string_view config) const {
  const auto wanted = split_config(config);
  if (is_precompiled(kernel_)) {
    const auto exact = std::ranges::find(kernel_.variants(), config, &v1::Kernel::Variant::config);
    if (exact != kernel_.variants().end()) return {static_cast<int>(exact - kernel_.variants().begin())};
    for (int n = 0; n < kernel_.variants_size(); ++n) {
      const auto items = split_config(kernel_.variants(n).config());
      if (std::ranges::all_of(wanted, [&](const auto& item) { return std::ranges::count(items, item) > 0; }))
        return {n};
    }
    fail(Code::kInvalidArgument, "no configuration has {}; `warptune space` lists them", config);
  }
  std::vector<std::optional<int>> pins(values_.size());
  std::vector<std::string> known;
  for (const v1::Kernel::Parameter& parameter : kernel_.parameters()) known.push_back(parameter.name());
  for (const auto& [name, value] : wanted) {
    if (name == "family" && value == kFamily) continue;
    const auto n = static_cast<int>(std::ranges::find(known, name) - known.begin());
    if (n == std::ssize(known)) fail(Code::kInvalidArgument, "unknown parameter '{}'; {}", name, suggest(name, known));
    const auto& values = kernel_.parameters(n).values();
    pins[n] = static_cast<int>(std::ranges::find(values, value) - values.begin());
    if (pins[n] == values.size())
      fail(Code::kInvalidArgument, "{} is not among the values of {}; add it to the spec", value, name);
  }
  return pins;
}

Choice ConfigSpace::complete(std::string_view config) const {
  const std::vector<std::optional<int>> pins = pins_of(config);
  Choice choice;
  for (const std::optional<int>& pin : pins) choice.push_back(pin.value_or(0));
  const std::string* const broken = broken_constraint(choice);
  std::mt19937 random;
  for (int tried = 0; broken_constraint(choice) != nullptr; ++tried) {
    auto n = std::ssize(choice) - 1;
    for (; n >= 0 && (pins[n] || ++choice[n] == std::ssize(values_[n])); --n) choice[n] = pins[n].value_or(0);
    for (size_t axis = 0; tried >= kChoicesInOrder && axis < choice.size(); ++axis)
      choice[axis] = pins[axis].value_or(random() % values_[axis].size());
    if ((n < 0 && tried < kChoicesInOrder) || tried == kMostChoicesTried)
      fail(Code::kInvalidArgument, "found no configuration{}{} that the constraints allow; the first breaks '{}'",
           config.empty() ? "" : " with ", config, *broken);
  }
  return choice;
}

std::optional<Choice> ConfigSpace::find(std::string_view config) const {
  try {
    return complete(config);
  } catch (const Error& error) {
    if (error.code() != Code::kInvalidArgument) throw;
    return std::nullopt;
  }
}

std::optional<Choice> ConfigSpace::find_like(std::string_view config) const {
  std::vector<std::string> kept;
  for (const auto& [name, value] : split_config(config)) {
    if (is_precompiled(kernel_) || std::ranges::count(kernel_.parameters(), name, &v1::Kernel::Parameter::name) > 0)
      kept.push_back(fmt::format("{}={}", name, value));
  }
  return find(join(kept, ","));
}

const v1::Kernel::Variant* variant_of(const v1::Problem& problem, const v1::Candidate& candidate) {
  const auto& variants = problem.custom().definition().variants();
  const auto found = std::ranges::find(variants, candidate.config(), &v1::Kernel::Variant::config);
  return found == variants.end() || !is_precompiled(problem.custom().definition()) ? nullptr : &*found;
}

}  // namespace warptune::kernels::custom
