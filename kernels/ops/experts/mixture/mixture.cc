#include "kernels/ops/experts/mixture/mixture.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/problem/dtype.h"
#include "core/problem/experts/experts.h"
#include "kernels/family/device_code.h"
#include "kernels/family/slices.h"
#include "kernels/ops/experts/mixture/arguments.h"
#include "kernels/ops/experts/product.h"
#include "kernels/ops/families.h"

namespace warptune::kernels {
namespace {

constexpr std::string_view kSortHeader = "kernels/ops/experts/mixture/sort.cuh";
constexpr std::string_view kSumHeader = "kernels/ops/experts/mixture/sum.cuh";

class MixtureSteps {
 public:
  MixtureSteps(const v1::Problem& problem, int architecture, Plan& plan)
      : problem_(problem), architecture_(architecture), plan_(plan) {}

  [[nodiscard]] const v1::Address& intermediate() const { return intermediate_; }

  void add_sort() const {
    // Up to so many entries, one block is faster than two steps.
    constexpr int64_t kMostForOneBlock = 4096, kMostThreads = 1024;
    const int64_t entries = moe_.tokens() * moe_.top();
    const int64_t blocks =
        entries <= kMostForOneBlock ? 1 : std::min(ceil_div(entries, kMostThreads), MixtureLayout::kMostSorters);
    const Matrix routes = operand(OperandRole::kRoutes);
    KernelStep<gpu::SortArguments> step;
    gpu::SortArguments& arguments = step.arguments;
    bind_view(step, arguments.routes, routes);
    arguments.top = gpu::Divisor::of(static_cast<gpu::u32>(moe_.top()));
    arguments.entries = static_cast<gpu::u32>(entries);
    arguments.entries_in_block = static_cast<gpu::u32>(ceil_div(entries, blocks));
    arguments.experts = static_cast<gpu::u32>(moe_.experts());
    step.bind(arguments.counts, at(layout_.counts));
    step.bind(arguments.ends, at(layout_.ends));
    step.bind(arguments.token_of_row, at(layout_.token_of_row));
    step.bind(arguments.row_of_entry, at(layout_.row_of_entry));
    step.set_geometry(blocks, round_up(std::clamp(entries, moe_.experts(), kMostThreads), 32));
    const std::string route_type(dtype_name(routes.dtype));
    if (blocks > 1) add(step, {{kSortHeader}, "", "count_routes", route_type, "SortArguments", "1024"});
    add(step, {{kSortHeader}, "", "place_routes", route_type, "SortArguments", "1024"});
  }

  void add_sum() const {
    const Matrix weights = operand(OperandRole::kRouteWeights), output = operand(OperandRole::kOutput);
    const int64_t blocks_of_token = ceil_div(moe_.hidden(), int64_t{gpu::kSumThreads} * gpu::kSumRun);
    KernelStep<gpu::SumArguments> step;
    gpu::SumArguments& arguments = step.arguments;
    step.bind(arguments.results, at(layout_.results));
    arguments.pitch = static_cast<gpu::u32>(layout_.hidden_pitch);
    step.bind(arguments.row_of_entry, at(layout_.row_of_entry));
    bind_view(step, arguments.weights, weights);
    bind_view(step, arguments.output, output);
    arguments.hidden = static_cast<gpu::u32>(moe_.hidden());
    arguments.blocks_of_token = gpu::Divisor::of(static_cast<gpu::u32>(blocks_of_token));
    step.set_geometry(moe_.tokens() * blocks_of_token, gpu::kSumThreads);
    const std::string types = fmt::format("{}, {}, {}, {}", dtype_name(output.dtype), dtype_name(weights.dtype),
                                          moe_.top(), output.has_pieces_of(16));
    add(step, {{kSumHeader}, "", "sum_routes", types, "SumArguments", "kSumThreads"});
  }

 private:
  [[nodiscard]] Matrix operand(OperandRole role) const {
    return matrix_of_tensor(problem_, find_operand(problem_, role).value());
  }

  [[nodiscard]] v1::Address at(int64_t offset) const {
    v1::Address address = intermediate_;
    address.set_byte_offset(address.byte_offset() + offset);
    return address;
  }

  void add(KernelStepBase& step, const KernelEntry& entry) const {
    step.step().set_dependent_launch(architecture_ >= 90);
    add_kernel_step(step, entry, architecture_, plan_);
  }

  const v1::Problem& problem_;
  int architecture_;
  Plan& plan_;
  const v1::Moe& moe_ = problem_.moe();
  const MixtureLayout layout_{moe_};
  const v1::Address intermediate_ = reserve_scratch(plan_, layout_.bytes);
};

}  // namespace

void build_mixture(const v1::Problem& moe, const v1::Device& device, const std::array<v1::Candidate, 2>& products,
                   Plan& plan) {
  static const std::array kFamilies = {hopper_experts_family(Rest::kLeft),
                                       portable_experts_family(Form::kGrouped, Rest::kLeft)};
  const MixtureSteps steps(moe, device.architecture(), plan);
  steps.add_sort();
  build_in_turn(plan, products, [&](const v1::Candidate& candidate) {
    const Subproblem product = &candidate == products.data() ? gate_and_up_of(moe) : down_of(moe);
    build_subproblem(*std::ranges::find(kFamilies, candidate.family(), &OwnFamily::name), product, steps.intermediate(),
                     device, candidate.config(), plan);
  });
  steps.add_sum();
}

const std::string& mixture_revision() {
  static const std::string kRevision = revision_of_code(pasted_header(kSortHeader) + pasted_header(kSumHeader));
  return kRevision;
}

}  // namespace warptune::kernels
