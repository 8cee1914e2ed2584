#include "kernels/catalog/catalog.h"

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>

#include <algorithm>
#include <optional>

#include "core/base/fail.h"
#include "core/base/hash.h"
#include "core/problem/exactness.h"
#include "core/problem/problem.h"
#include "kernels/catalog/unfused.h"
#include "kernels/family/own_family.h"
#include "kernels/ops/contract/families.h"
#include "kernels/ops/conv/families.h"
#include "kernels/ops/conv/gather/gather.h"
#include "kernels/ops/custom/custom.h"
#include "kernels/ops/elementwise/families.h"
#include "kernels/ops/gemm/families.h"
#include "kernels/ops/pair/families.h"
#include "kernels/ops/vendor/cublaslt.h"
#include "kernels/ops/vendor/cudnn.h"

namespace warptune::kernels {
namespace {

const OwnFamily* find_family(std::string_view name) {
  const auto found = std::ranges::find(own_families(), name, &OwnFamily::name);
  return found == own_families().end() ? nullptr : &*found;
}

/// Takes "family=NAME" out of a configuration.
std::string take_family(std::string& config) {
  constexpr std::string_view kKey = "family=";
  const size_t start = config.find(kKey);
  if (start == std::string::npos) return "";
  const size_t end = std::min(config.find(',', start), config.size());
  std::string name = config.substr(start + kKey.size(), end - start - kKey.size());
  config.erase(start, end - start);
  return name;
}

Plan signature_of(const v1::Problem& problem) {
  Plan plan;
  plan.launch.set_level(1);
  *plan.launch.mutable_tensors() = problem.tensors();
  *plan.launch.mutable_scalars() = problem.scalars();
  plan.launch.set_output(output_of(problem).name());
  plan.launch.set_inplace(problem.inplace());
  return plan;
}

}  // namespace

std::span<const OwnFamily> own_families() {
  static const std::array kFamilies = {
      hopper_gemm_family(),
      hopper_gemm_tf32_family(),
      portable_gemm_family(),
      with_gathering(hopper_conv_family()),
      with_gathering(hopper_strips_family()),
      with_gathering(hopper_image_family()),
      with_gathering(hopper_grouped_family()),
      with_gathering(hopper_depthwise_family()),
      with_gathering(grouped_conv_family()),
      with_gathering(image_conv_family()),
      with_gathering(direct_conv_family()),
      portable_conv_family(),
      hopper_gated_family(),
      hopper_gemm_chain_family(),
      hopper_conv_chain_family(),
      elementwise_family(),
      elementwise_tiled_family(),
      hopper_contract_family(),
      with_transposing("hopper_contract_transposed", hopper_contract_family(), tma_reads_well),
      portable_contract_family(),
      with_transposing("portable_contract_transposed", portable_contract_family(), copies_read_well)};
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

v1::Candidate candidate_at(const OwnFamily& family, const Point& point) {
  v1::Candidate candidate;
  candidate.set_family(std::string(family.name));
  candidate.set_config(point.config());
  candidate.set_predicted_us(family.predict_us(point));
  return candidate;
}

v1::Candidate best_with(const OwnFamily& family, const Values& facts, const Values& pinned) {
  std::optional<v1::Candidate> best;
  std::string reason;
  for (const Space::Reach reach : {Space::Reach::kPreferred, Space::Reach::kLegal}) {
    reason = family.space.walk(facts, pinned, reach, [&](const Point& point) {
      if (!best || family.predict_us(point) < best->predicted_us()) best = candidate_at(family, point);
    });
    if (best) return *best;
  }
  fail(Code::kInvalidArgument, "this configuration of {} does not fit the problem: {}", family.name, reason);
}

bool visit_if_whole(const OwnFamily& family, const Values& facts, const Values& config,
                    const std::function<void(const Point&)>& visit) {
  if (config.size() < family.space.parameters().size()) return false;
  bool is_legal = false;
  family.space.walk(facts, config, Space::Reach::kLegal, [&](const Point& point) {
    is_legal = true;
    visit(point);
  });
  return is_legal;
}

v1::Candidate complete(const v1::Problem& problem, const v1::Device& device, std::string_view family,
                       std::string_view config) {
  if (problem.has_custom()) {
    const custom::ConfigSpace space(problem, device);
    return space.candidate(space.complete(config));
  }
  check_exact(problem);
  std::string text(config);
  const std::string named = take_family(text);
  const Values pinned = parse_config(text);
  if (family.empty()) family = named;
  if (unfused::is_family(family)) return unfused::complete(problem, device, family, text);
  if (!family.empty())
    return best_with(own_family_named(family, problem), own_family_named(family, problem).facts(problem, device), pinned);

  std::string reasons;
  for (const OwnFamily& each : own_families()) {
    if (each.form != form_of(problem)) continue;
    try {
      return best_with(each, each.facts(problem, device), pinned);
    } catch (const Error& error) {
      if (error.code() != Code::kInvalidArgument) throw;
      if (reasons.empty()) reasons = error.what();
    }
  }
  const bool suits_two =
      std::ranges::all_of(pinned, [](const auto& pin) { return pin.first.find('.') != std::string::npos; });
  if (is_pair(form_of(problem)) && suits_two) return unfused::complete(problem, device, "+", text);
  throw Error(Code::kInvalidArgument, reasons);
}

Plan make_plan(const v1::Problem& problem, const v1::Device& device, const v1::Candidate& candidate) {
  if (problem.has_custom()) return custom::make_plan(problem, device, candidate);
  check_exact(problem);
  Plan plan = signature_of(problem);
  if (is_library(candidate.family())) {
    (candidate.family() == cudnn::kFamily ? cudnn::build : cublaslt::build)(problem, candidate, plan);
    return plan;
  }
  if (unfused::is_family(candidate.family())) {
    unfused::build(problem, device, candidate, plan);
    return plan;
  }
  const OwnFamily& family = own_family_named(candidate.family(), problem);
  const Values facts = family.facts(problem, device);
  const auto build = [&](const Point& point) {
    if (!is_empty(problem)) family.build(problem, device, point, plan);
  };
  if (const Values config = parse_config(candidate.config()); !visit_if_whole(family, facts, config, build))
    visit_if_whole(family, facts, parse_config(best_with(family, facts, config).config()), build);
  return plan;
}

bool is_library(std::string_view family) { return family == cublaslt::kFamily || family == cudnn::kFamily; }

std::string revision_of(const v1::Candidate& candidate) {
  if (is_library(candidate.family())) return std::to_string(candidate.library_version());
  if (unfused::is_family(candidate.family())) return unfused::revision_of(candidate.family());
  const OwnFamily* family = find_family(candidate.family());
  return family == nullptr ? "" : family->revision;
}

std::string revision_of(const v1::Problem& problem, const v1::Candidate& candidate) {
  return problem.has_custom() ? problem.custom().revision() : revision_of(candidate);
}

void name_entries(const jit::Cubin& cubin, v1::Launch& launch) {
  for (v1::Step& step : *launch.mutable_steps()) {
    if (step.kernel().cubin() == cubin.key && step.kernel().entry().empty())
      step.mutable_kernel()->set_entry(cubin.entry);
  }
}

std::string digest_of(const v1::Launch& launch) {
  std::string bytes;
  {
    google::protobuf::io::StringOutputStream stream(&bytes);
    google::protobuf::io::CodedOutputStream coded(&stream);
    coded.SetSerializationDeterministic(true);
    launch.SerializeToCodedStream(&coded);
  }
  return sha256(bytes).substr(0, 16);
}

}  // namespace warptune::kernels
