#include "kernels/catalog/unfused.h"

#include <algorithm>

#include "core/base/fail.h"
#include "core/problem/experts/experts.h"
#include "core/problem/words.h"
#include "kernels/catalog/catalog.h"
#include "kernels/catalog/own_families.h"
#include "kernels/family/device_code.h"
#include "kernels/family/slices.h"
#include "kernels/ops/experts/mixture/mixture.h"

namespace warptune::kernels::unfused {
namespace {

constexpr Both<std::string_view> kPrefixes = {"first.", "second."};

void append_setting(v1::Candidate& candidate, std::string_view prefix, std::string_view setting) {
  candidate.mutable_config()->append(candidate.config().empty() ? "" : ",").append(prefix).append(setting);
}

class TwoLaunches final : public Family {
 public:
  [[nodiscard]] bool owns(const v1::Problem& /*problem*/, std::string_view family) const override {
    return is_family(family);
  }

  [[nodiscard]] v1::Candidate complete(const v1::Problem& pair, const v1::Device& device,
                                       const v1::Candidate& candidate) const override {
    const std::optional<Both<v1::Problem>> products = products_of(pair);
    if (!products) {
      fail(Code::kInvalidArgument, "two launches need a pair of products, and a workspace for its intermediate");
    }
    Both<v1::Candidate> parts = split(candidate.family(), candidate.config());
    for (size_t n = 0; n < parts.size(); ++n)
      parts.at(n) = kernels::complete(products->at(n), device, parts.at(n).family(), parts.at(n).config());
    return join(pair, parts);
  }

  [[nodiscard]] Plan plan(const v1::Problem& pair, const v1::Device& device,
                          const v1::Candidate& candidate) const override {
    const v1::Candidate whole = complete(pair, device, candidate);
    const Both<v1::Candidate> parts = split(whole.family(), whole.config());
    Plan plan = plan_with_signature(pair);
    if (is_empty(pair)) return plan;
    if (pair.has_moe()) {
      build_mixture(pair, device, parts, plan);
      return plan;
    }
    Slices(pair, first_product_of).build(plan, [&](const v1::Problem& slice, const v1::Address& intermediate) {
      build_in_turn(plan, Both<size_t>{0, 1}, [&](size_t n) {
        const Subproblem product = n == 0 ? first_product_of(slice) : second_product_of(slice);
        const OwnFamily& family = own_family_named(parts.at(n).family(), product.problem);
        build_subproblem(family, product, intermediate, device, parts.at(n).config(), plan);
      });
    });
    return plan;
  }

  [[nodiscard]] std::string revision(const v1::Problem& /*problem*/, const v1::Candidate& candidate) const override {
    const Both<v1::Candidate> parts = split(candidate.family(), "");
    return revision_of_code(revision_of(parts[0]) + revision_of(parts[1]) +
                            (is_mixture(candidate.family()) ? mixture_revision() : ""));
  }
};

}  // namespace

std::optional<Both<v1::Problem>> products_of(const v1::Problem& problem) {
  if (!is_pair(form_of(problem))) return std::nullopt;
  if (problem.has_moe()) {
    // It is not cut into slices, each of which would read the weights again.
    if (problem.workspace_bytes() < MixtureLayout(problem.moe()).bytes) return std::nullopt;
    return Both<v1::Problem>{gate_and_up_of(problem).problem, down_of(problem).problem};
  }
  const Slices slices(problem, first_product_of);
  if (!slices.fit()) return std::nullopt;
  const v1::Problem slice = slices.largest();
  return Both<v1::Problem>{first_product_of(slice).problem, second_product_of(slice).problem};
}

v1::Candidate join(const v1::Problem& pair, const Both<v1::Candidate>& parts) {
  v1::Candidate candidate;
  candidate.set_family(parts[0].family() + "+" + parts[1].family());
  for (size_t n = 0; n < parts.size(); ++n) {
    for (const std::string& setting : split_list(parts.at(n).config(), ","))
      append_setting(candidate, kPrefixes.at(n), setting);
  }
  const auto slices = static_cast<double>(pair.has_moe() ? 1 : Slices(pair, first_product_of).count());
  candidate.set_predicted_us(slices * (parts[0].predicted_us() + parts[1].predicted_us()));
  return candidate;
}

Both<v1::Candidate> split(std::string_view family, std::string_view config) {
  Both<v1::Candidate> parts;
  parts[0].set_family(std::string(family.substr(0, family.find('+'))));
  parts[1].set_family(std::string(family.substr(family.find('+') + 1)));
  for (const auto& [key, value] : parse_config(config)) {
    const size_t n = key.starts_with(kPrefixes[0]) ? 0 : 1;
    if (!key.starts_with(kPrefixes.at(n)))
      fail(Code::kInvalidArgument, "two launches have no parameter '{0}'; write first.{0} or second.{0}", key);
    append_setting(parts.at(n), "", fmt::format("{}={}", key.substr(kPrefixes.at(n).size()), value));
  }
  return parts;
}

bool is_mixture(std::string_view family) {
  return is_family(family) && find_own_family(split(family, "")[0].family(), Form::kGrouped) != nullptr;
}

std::optional<v1::Candidate> best(const v1::Problem& problem, const v1::Device& device) {
  const std::optional<Both<v1::Problem>> products = products_of(problem);
  if (!products) return std::nullopt;
  const auto best_of = [&](const v1::Problem& product) { return diverse_candidates(product, device, 1, 1).front(); };
  return join(problem, {best_of(products->front()), best_of(products->back())});
}

bool suits(const v1::Problem& problem, std::string_view config) {
  const auto names_a_launch = [](const auto& setting) { return setting.first.find('.') != std::string::npos; };
  return is_pair(form_of(problem)) && std::ranges::all_of(parse_config(config), names_a_launch);
}

const Family& family() {
  static const TwoLaunches kFamily;
  return kFamily;
}

}  // namespace warptune::kernels::unfused
