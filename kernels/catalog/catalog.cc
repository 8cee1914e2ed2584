#include "kernels/catalog/catalog.h"

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>

#include <algorithm>
#include <array>

#include "core/base/fail.h"
#include "core/base/hash.h"
#include "core/problem/exactness.h"
#include "kernels/catalog/own_families.h"
#include "kernels/catalog/row_tensors.h"
#include "kernels/catalog/unfused.h"
#include "kernels/ops/custom/custom.h"
#include "kernels/ops/vendor/cublaslt.h"
#include "kernels/ops/vendor/cudnn.h"

namespace warptune::kernels {
namespace {

const Family& family_of(const v1::Problem& problem, std::string_view name) {
  static const std::array kFamilies = {&custom::family(), &cublaslt::family(), &cudnn::family(), &unfused::family(),
                                       &own_kernels()};
  return **std::ranges::find_if(kFamilies, [&](const Family* family) { return family->owns(problem, name); });
}

/// Takes the item "family=NAME" out of a configuration.
std::string take_family(std::string& config) {
  constexpr std::string_view kKey = "family=";
  const size_t start = config.find(kKey);
  if (start == std::string::npos) return "";
  const size_t end = std::min(config.find(',', start), config.size());
  std::string name = config.substr(start + kKey.size(), end - start - kKey.size());
  config.erase(start, end - start);
  return name;
}

}  // namespace

v1::Candidate complete(const v1::Problem& problem, const v1::Device& device, const v1::Candidate& candidate) {
  check_exact(problem);
  return family_of(problem, candidate.family()).complete(problem, device, candidate);
}

v1::Candidate complete(const v1::Problem& problem, const v1::Device& device, std::string_view family,
                       std::string_view config) {
  v1::Candidate wanted;
  wanted.set_config(std::string(config));
  // A user's kernel may have a parameter that is called `family`.
  const std::string named = form_of(problem) == Form::kCustom ? "" : take_family(*wanted.mutable_config());
  wanted.set_family(family.empty() ? named : std::string(family));
  // A library's candidates cannot be written by hand, so its name is refused like any unknown one.
  if (family_of(problem, wanted.family()).is_library()) return own_kernels().complete(problem, device, wanted);
  try {
    return complete(problem, device, wanted);
  } catch (const Error& error) {
    if (error.code() != Code::kInvalidArgument || !wanted.family().empty() || !unfused::suits(problem, wanted.config()))
      throw;
    wanted.set_family("+");
    return complete(problem, device, wanted);
  }
}

Plan make_plan(const v1::Problem& problem, const v1::Device& device, const v1::Candidate& candidate) {
  check_exact(problem);
  Plan plan = family_of(problem, candidate.family()).plan(problem, device, candidate);
  list_row_tensors(problem, plan.launch);
  return plan;
}

std::vector<v1::Candidate> neighbours(const v1::Problem& problem, const v1::Device& device,
                                      const v1::Candidate& candidate) {
  return family_of(problem, candidate.family()).neighbours(problem, device, candidate);
}

bool is_library(std::string_view family) { return family_of(v1::Problem::default_instance(), family).is_library(); }

std::string revision_of(const v1::Candidate& candidate) {
  return revision_of(v1::Problem::default_instance(), candidate);
}

std::string revision_of(const v1::Problem& problem, const v1::Candidate& candidate) {
  return family_of(problem, candidate.family()).revision(problem, candidate);
}

void name_entries(const jit::Cubin& cubin, v1::Launch& launch) {
  for (v1::Step& step : *launch.mutable_steps()) {
    if (step.kernel().cubin() == cubin.key && step.kernel().entry().empty())
      step.mutable_kernel()->set_entry(cubin.entry);
  }
}

std::string digest_of(v1::Launch launch) {
  // These have no bearing on what the launch runs.
  launch.clear_row_tensors();
  for (v1::Step& step : *launch.mutable_steps()) {
    if (!step.has_kernel()) continue;
    step.mutable_kernel()->clear_rows_offset();
    step.mutable_kernel()->clear_edge_map_offset();
  }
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
