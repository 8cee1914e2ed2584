#include "kernels/catalog/own_families.h"

#include <algorithm>
#include <array>

#include "core/base/fail.h"
#include "kernels/ops/conv/as_product.h"
#include "kernels/ops/families.h"

namespace warptune::kernels {
namespace {

class OwnKernels final : public Family {
 public:
  [[nodiscard]] bool owns(const v1::Problem& /*problem*/, std::string_view /*family*/) const override { return true; }

  /// With no family named, it takes the first that has such a configuration.
  [[nodiscard]] v1::Candidate complete(const v1::Problem& problem, const v1::Device& device,
                                       const v1::Candidate& candidate) const override {
    const Values pinned = parse_config(candidate.config());
    const auto best_of = [&](const OwnFamily& family) {
      return candidate_at(family, best_point(family, family.facts(problem, device), pinned));
    };
    if (!candidate.family().empty()) return best_of(own_family_named(candidate.family(), problem));
    std::string first_reason;
    for (const OwnFamily& family : own_families()) {
      if (family.form != form_of(problem)) continue;
      try {
        return best_of(family);
      } catch (const Error& error) {
        if (error.code() != Code::kInvalidArgument) throw;
        if (first_reason.empty()) first_reason = error.what();
      }
    }
    throw Error(Code::kInvalidArgument, first_reason);
  }

  [[nodiscard]] Plan plan(const v1::Problem& problem, const v1::Device& device,
                          const v1::Candidate& candidate) const override {
    const OwnFamily& family = own_family_named(candidate.family(), problem);
    const Point point = best_point(family, family.facts(problem, device), parse_config(candidate.config()));
    Plan plan = plan_with_signature(problem);
    if (!is_empty(problem)) family.build(problem, device, point, plan);
    return plan;
  }

  [[nodiscard]] std::string revision(const v1::Problem& /*problem*/, const v1::Candidate& candidate) const override {
    const OwnFamily* family = find_own_family(candidate.family());
    return family == nullptr ? "" : family->revision;
  }

  [[nodiscard]] std::vector<v1::Candidate> neighbours(const v1::Problem& problem, const v1::Device& device,
                                                      const v1::Candidate& candidate) const override {
    const OwnFamily& family = own_family_named(candidate.family(), problem);
    return neighbours_of(family, family.facts(problem, device), parse_config(candidate.config()));
  }
};

}  // namespace

std::span<const OwnFamily> own_families() {
  static const std::array kFamilies = {
      hopper_gemm_family(),
      serving(kGemmView, hopper_gemm_tf32_family()),
      serving(kGemmView, portable_gemm_family()),
      serving(kGemmView, gemv_family()),
      serving(kGemmView, hopper_gemm_any_family()),
      with_gathering(hopper_conv_family()),
      with_gathering(hopper_strips_family()),
      with_gathering(hopper_image_family()),
      with_gathering(hopper_grouped_family()),
      with_gathering(hopper_depthwise_family()),
      with_gathering(grouped_conv_family()),
      with_gathering(image_conv_family()),
      with_gathering(direct_conv_family()),
      portable_conv_family(),
      hopper_conv_any_family(),
      hopper_conv_staged_family(),
      planes_conv_family(),
      serving(kConvView, hopper_product_family()),
      serving(kConvView, hopper_gemm_tf32_family()),
      serving(kConvView, portable_gemm_family()),
      serving(kConvView, gemv_family()),
      hopper_contract_family_for(Form::kConv, conv_as_contraction),
      hopper_joined_family(),
      part_by_part(hopper_product_family()),
      part_by_part(portable_gemm_family()),
      hopper_packed_family(Form::kPacked),
      hopper_packed_family(Form::kPackedGated),
      hopper_scaled_family(Form::kPacked),
      hopper_scaled_family(Form::kPackedGated),
      portable_packed_family(),
      after_unpacking("hopper_unpacked", hopper_product_family()),
      after_unpacking("portable_unpacked", portable_gemm_family()),
      hopper_experts_family(),
      portable_experts_family(Form::kGrouped),
      hopper_ragged_sum_family(),
      portable_experts_family(Form::kGroupedAlongK),
      hopper_gated_family(),
      hopper_gemm_chain_family(),
      hopper_conv_chain_family(),
      elementwise_family(),
      elementwise_tiled_family(),
      hopper_contract_family(),
      with_transposing("hopper_contract_transposed", hopper_contract_family(), tma_reads_well),
      portable_contract_family(),
      with_transposing("portable_contract_transposed", portable_contract_family(), copies_read_well),
      serving({Form::kContract, as_plain_product}, gemv_family())};
  return kFamilies;
}

const OwnFamily& own_family_named(std::string_view name, const v1::Problem& problem) {
  std::string known;
  for (const OwnFamily& family : own_families()) {
    if (family.form != form_of(problem)) continue;
    if (family.name == name) return family;
    known.append(known.empty() ? "" : ", ").append(family.name);
  }
  if (is_pair(form_of(problem))) known += ", or two families joined by +";
  fail(Code::kInvalidArgument, "unknown kernel family '{}'; use {}", name, known);
}

const OwnFamily* find_own_family(std::string_view name, std::optional<Form> form) {
  const auto found = std::ranges::find_if(own_families(), [&](const OwnFamily& family) {
    return family.name == name && family.form == form.value_or(family.form);
  });
  return found == own_families().end() ? nullptr : &*found;
}

const Family& own_kernels() {
  static const OwnKernels kFamily;
  return kFamily;
}

}  // namespace warptune::kernels
