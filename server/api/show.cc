#include "server/api/show.h"

#include <algorithm>
#include <set>

#include "core/base/encoding.h"
#include "core/base/fail.h"
#include "core/base/printable.h"
#include "kernels/catalog/catalog.h"
#include "kernels/family/kernel_step.h"
#include "kernels/jit/cubin_facts.h"
#include "kernels/ops/custom/custom.h"

namespace warptune::server {
namespace {

using ShownCode = v1::ShowCandidateResponse::Code;

kernels::Plan plan_to_show(const v1::Problem& problem, const v1::Device& device, const v1::Candidate& candidate,
                           bool line_info) {
  if (problem.has_custom()) return kernels::custom::make_plan(problem, device, candidate, line_info);
  kernels::Plan plan = kernels::make_plan(problem, device, candidate);
  for (int n = 0; line_info && n < std::ssize(plan.sources); ++n) {
    plan.sources[n].options.emplace_back("-lineinfo");
    plan.launch.mutable_steps(n)->mutable_kernel()->set_cubin(jit::key_of(plan.sources[n]));
  }
  return plan;
}

void describe(const jit::Cubin& cubin, const v1::Step& step, const v1::Device& device, ShownCode& code) {
  const v1::KernelStep& kernel = step.kernel();
  code.set_entry(step.has_plugin() ? step.plugin().entry() : kernel.entry());
  code.set_defect(printable_lines(cubin.defect));
  code.set_log(printable_lines(cubin.log));
  if (cubin.image.empty()) return;
  code.set_key(cubin.key);
  v1::Resources& resources = *code.mutable_resources();
  resources.set_registers(cubin.registers);
  resources.set_spill_bytes(cubin.spill_bytes);
  if (step.has_plugin()) return;
  // The module may hold other kernels, and the cubin's figure is the largest.
  const jit::CubinFacts facts = jit::facts_of_kernel(cubin.image, kernel.entry());
  if (facts.registers > 0) resources.set_registers(facts.registers);
  resources.set_shared_bytes(static_cast<int>(kernel.shared_bytes()) + facts.static_shared_bytes);
  code.set_threads(static_cast<int>(kernel.block().x() * kernel.block().y() * kernel.block().z()));
  const auto [blocks, share] = occupancy_of(device, code.threads(), resources.registers(), resources.shared_bytes());
  code.set_blocks_per_sm(blocks);
  code.set_occupancy(share);
}

std::string form_of_code(const std::string& form, const v1::Problem& problem, const v1::Kernel::Variant* variant,
                         jit::Source source, jit::Compiler& compiler, const CustomFiles& files) {
  if (variant != nullptr && variant->forms().contains(form)) return files.get(variant->forms().at(form));
  if (variant != nullptr || (form != "source" && form != "ptx"))
    fail(Code::kInvalidArgument, "this kernel has no form '{}'; ask for source or ptx", form);
  if (form == "ptx") {
    source.wants_ptx = true;
    return compiler.request(source, jit::Urgency::kLookup, {}).get()->image;
  }
  if (!problem.has_custom()) return source.text;
  const v1::Kernel& kernel = problem.custom().definition();
  std::string text = files.get(kernel.files().at(kernel.call().source()));
  if (text.starts_with("\uFEFF")) text.erase(0, 3);
  return source.text.substr(0, source.text.find("#include")) + (is_utf8(text) ? text : printable_lines(text));
}

}  // namespace

void show_candidate(const v1::Problem& problem, const v1::Device& device, const v1::Candidate& candidate,
                    const v1::ShowCandidateRequest& request, jit::Compiler& compiler, const CustomFiles& files,
                    v1::ShowCandidateResponse& response) {
  kernels::Plan plan = plan_to_show(problem, device, candidate, request.line_info());
  std::vector<jit::PendingCubin> pending;
  for (const jit::Source& source : plan.sources) pending.push_back(compiler.request(source, jit::Urgency::kLookup, {}));
  std::set<std::string> seen;
  for (int n = 0; n < std::ssize(pending); ++n) {
    if (!seen.insert(plan.key_of(n)).second) continue;
    ShownCode& code = *response.add_kernels();
    for (const std::string& form : request.forms()) {
      (*code.mutable_forms())[form] = form_of_code(form, problem, kernels::custom::variant_of(problem, candidate),
                                                   plan.sources[n], compiler, files);
    }
    kernels::name_entries(*pending[n].get(), plan.launch);
    describe(*pending[n].get(), plan.launch.steps(n), device, code);
  }
  *response.mutable_candidate() = candidate;
  *response.mutable_launch() = std::move(plan.launch);
}

// The limits are those of the CUDA programming guide's table of compute capabilities.
std::pair<int, double> occupancy_of(const v1::Device& device, int threads, int registers, int shared_bytes) {
  constexpr int64_t kQuarterRegisters = 16384, kReservedSharedBytes = 1024;
  const int architecture = device.architecture();
  const bool is_large = architecture == 80 || (architecture >= 90 && architecture < 110);
  const int64_t most_warps = is_large ? 64 : 48, most_blocks = is_large                                   ? 32
                                                               : architecture == 86 || architecture == 87 ? 16
                                                                                                          : 24;
  const int64_t warps = kernels::ceil_div(threads, 32);
  const int64_t warps_by_registers =
      4 * (kQuarterRegisters / kernels::round_up(32 * std::max<int64_t>(registers, 1), 256));
  const int64_t blocks =
      std::min({most_blocks, std::min(most_warps, warps_by_registers) / warps,
                device.shared_bytes_per_sm() / kernels::round_up(shared_bytes + kReservedSharedBytes, 128)});
  return {static_cast<int>(blocks), static_cast<double>(blocks * warps) / static_cast<double>(most_warps)};
}

}  // namespace warptune::server
