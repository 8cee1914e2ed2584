#include "kernels/mainloop/sm90/space.h"

#include <fmt/core.h>

#include <algorithm>

#include "kernels/mainloop/sm90/step.h"
#include "kernels/mainloop/sm90/tensor_maps.h"
#include "kernels/ops/contract/groups.h"
#include "kernels/ops/contract/hopper/arguments.h"
#include "kernels/ops/families.h"

namespace warptune::kernels {
namespace {

constexpr std::string_view kHopperContractHeader = "kernels/ops/contract/hopper/kernel.cuh";

/// The finest mode of K, as both operands see it, and the others.
std::pair<Mode, Modes> run_and_rest(const Groups& groups) {
  if (groups.depth.empty()) return {{.strides = {0, 0}}, {}};
  return {groups.depth.front(), {groups.depth.begin() + 1, groups.depth.end()}};
}

/// An operand as a tensor map sees it.
class MappedOperand {
 public:
  MappedOperand(const v1::Problem& problem, const Groups& groups, size_t operand)
      : access_(box_matrix(problem, groups, operand)) {
    add_axes(groups.batch, operand);
    batch_axes_ = axes_.size();
    add_axes(run_and_rest(groups).second, operand);
  }

  [[nodiscard]] bool fits() const {
    const int64_t bytes = access_.matrix.element_bytes();
    return !access_.needs_repack && axes_.size() <= gpu::kOuterAxes &&
           std::ranges::all_of(axes_, [&](const Axis& axis) {
             return axis.stride * bytes % 16 == 0 && axis.stride < kLongestTmaStride / bytes;
           });
  }

  [[nodiscard]] HopperOperand loaded() const {
    return {access_.k_major, false, [*this](int64_t rows) { return map_for(rows); }};
  }

  /// Returns its part of the Config.
  std::string bind(std::string_view side, gpu::OuterAxis (&outer)[gpu::kOuterAxes]) const {
    const auto divisor = [](int64_t value) { return gpu::Divisor::of(static_cast<gpu::u32>(value)); };
    for (size_t n = 0; const Axis& axis : axes_) outer[n++] = {divisor(axis.below), divisor(axis.extent)};
    return fmt::format("\n  static constexpr int k{0}BatchAxes = {1}, k{0}Axes = {2};", side, batch_axes_,
                       axes_.size());
  }

 private:
  struct Axis {
    int64_t below, extent, stride;
  };

  static Matrix box_matrix(const v1::Problem& problem, const Groups& groups, size_t operand) {
    const Modes& own = groups.own_of(operand);
    const Mode run = run_and_rest(groups).first;
    Matrix matrix = matrix_at(problem, static_cast<int>(operand));
    matrix.rows = count_of(own);
    matrix.row_stride = own.empty() ? 0 : own[0].strides[operand];
    matrix.columns = run.extent;
    matrix.column_stride = run.strides[operand];
    return matrix;
  }

  void add_axes(const Modes& modes, size_t operand) {
    for (int64_t below = 1; const Mode& mode : seen_by(modes, operand)) {
      if (mode.strides[0] != 0) axes_.push_back({below, mode.extent, mode.strides[0]});
      below *= mode.extent;
    }
  }

  [[nodiscard]] v1::TensorMap map_for(int64_t rows) const {
    v1::TensorMap map = operand_map_of(access_.matrix, rows);
    for (int n = 1; n < gpu::kOuterAxes; ++n) {
      map.add_extents(1);
      map.add_byte_strides(map.byte_strides(1));
      map.add_box(1);
    }
    for (int n = 0; const Axis& axis : axes_) {
      map.set_extents(2 + n, axis.extent);
      map.set_byte_strides(1 + n++, axis.stride * access_.matrix.element_bytes());
    }
    return map;
  }

  TmaAccess access_;
  std::vector<Axis> axes_;
  size_t batch_axes_ = 0;
};

struct MappedProduct {
  MappedProduct(const v1::Problem& problem, ModeProduct given)
      : modes(std::move(given)),
        a(problem, modes.groups, modes.groups.left),
        b(problem, modes.groups, modes.groups.right) {}

  [[nodiscard]] HopperProduct work() const { return {modes.product, a.loaded(), b.loaded()}; }

  ModeProduct modes;
  MappedOperand a, b;
};

Space hopper_contract_space() {
  Space space;
  space.facts({"is_contraction", "batches_fit", "fits_tma"})
      .require("is_contraction", "it takes no convolution but the weight gradient of a 1x1 filter")
      .require("batches_fit", "its batches have more than four modes that do not merge")
      .require("fits_tma", "TMA cannot read an operand where it lies");
  return hopper_space(std::move(space));
}

Values hopper_contract_facts(const v1::Problem& problem, const MappedProduct& mapped, const v1::Device& device) {
  Values facts = hopper_facts(problem, mapped.work(), device, 0);
  mapped.modes.correct_facts(problem, facts);
  const auto [run, rest] = run_and_rest(mapped.modes.groups);
  facts["k"] = facts["k"] == 0 ? 0 : run.extent;
  facts["taps"] = std::max<int64_t>(1, count_of(rest));
  facts["is_contraction"] = 1;
  facts["fits_tma"] = mapped.a.fits() && mapped.b.fits() && !is_empty(problem);
  return facts;
}

void build_hopper_contract(const v1::Problem& problem, const MappedProduct& mapped, const Point& point, Plan& plan) {
  KernelStep<gpu::HopperContractArguments> step;
  step.arguments.run_steps = gpu::Divisor::of(static_cast<gpu::u32>(ceil_div(point["k"], point["tile_k"])));
  std::string config = (point.is("swap") ? mapped.b : mapped.a).bind("Left", step.arguments.outer[0]);
  config += (point.is("swap") ? mapped.a : mapped.b).bind("Right", step.arguments.outer[1]);
  finish_hopper_step(step, step.arguments, problem, mapped.work(),
                     {kHopperContractHeader, "hopper_contract", "HopperContractArguments", config}, point, plan);
}

}  // namespace

bool tma_reads_well(const v1::Problem& problem, size_t operand) {
  constexpr int64_t kTileSide = 64;
  const Groups whole(problem), cut = ModeProduct(problem, true).groups;
  const auto fills_tiles = [](int64_t part, int64_t all) {
    return part == all || 8 * part >= 7 * round_up(part, kTileSide);
  };
  const Modes depth = seen_by(whole.depth, operand);
  return MappedOperand(problem, cut, operand).fits() &&
         fills_tiles(count_of(cut.own_of(operand)), count_of(whole.own_of(operand))) &&
         (depth.empty() || fills_tiles(depth[0].extent, count_of(depth)));
}

OwnFamily hopper_contract_family_for(Form form, std::optional<ModeProduct> (*modes_of)(const v1::Problem&)) {
  OwnFamily family{
      "hopper_contract", form, hopper_contract_space(), revision_of_headers({kHopperContractHeader}), nullptr,
      predict_hopper_us};
  family.facts = [modes_of, none = family.space.zero_facts()](const v1::Problem& problem, const v1::Device& device) {
    const std::optional<ModeProduct> modes = modes_of(problem);
    return modes ? hopper_contract_facts(problem, {problem, *modes}, device) : none;
  };
  family.build = [modes_of](const v1::Problem& problem, const v1::Device& /*device*/, const Point& point, Plan& plan) {
    if (const std::optional<ModeProduct> modes = modes_of(problem))
      build_hopper_contract(problem, {problem, *modes}, point, plan);
  };
  return family;
}

OwnFamily hopper_contract_family() {
  return hopper_contract_family_for(
      Form::kContract, [](const v1::Problem& problem) { return std::optional(ModeProduct(problem, true)); });
}

}  // namespace warptune::kernels
