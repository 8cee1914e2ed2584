#include "kernels/mainloop/sm80/space.h"

#include <fmt/core.h>

#include <numeric>

#include "kernels/mainloop/sm80/step.h"
#include "kernels/ops/contract/groups.h"
#include "kernels/ops/contract/portable/arguments.h"
#include "kernels/ops/families.h"

namespace warptune::kernels {
namespace {

constexpr std::string_view kPortableContractHeader = "kernels/ops/contract/portable/kernel.cuh";

int64_t finest_stride(const Modes& seen) { return seen.empty() ? 0 : seen[0].strides[0]; }

/// The extent of the finest of several modes. 0 for one mode, which no tile can leave.
int64_t run_of(const Modes& seen) { return seen.size() <= 1 ? 0 : seen[0].extent; }

void bind_index(gpu::ModeIndex& index, const Modes& seen) {
  for (size_t n = 0; const Mode& mode : seen) {
    index.extents[n] = gpu::Divisor::of(static_cast<gpu::u32>(std::max<int64_t>(mode.extent, 1)));
    index.steps[n++] = mode.strides[0];
  }
}

class ModeOperand {
 public:
  ModeOperand(const v1::Problem& problem, const Groups& groups, size_t operand)
      : first_(matrix_at(problem, static_cast<int>(operand))),
        batches_(seen_by(groups.batch, operand)),
        rows_(seen_by(groups.own_of(operand), operand)),
        depth_(seen_by(groups.depth, operand)) {
    first_.batch_stride = finest_stride(batches_);
    first_.row_stride = finest_stride(rows_);
    first_.column_stride = finest_stride(depth_);
  }

  [[nodiscard]] CopyAccess access() const {
    // ldmatrix cannot transpose bytes.
    const bool k_major = first_.element_bytes() == 1 || first_.row_stride == 0 ||
                         (first_.column_stride != 0 && first_.column_stride <= first_.row_stride);
    const Modes& along = k_major ? depth_ : rows_;
    Matrix runs = first_;
    runs.columns = along.empty() ? 1 : along[0].extent;
    runs.column_stride = finest_stride(along);
    runs.row_stride = 0;
    for (const Modes* group : {&batches_, &rows_, &depth_}) {
      for (const Mode& mode : *group)
        runs.row_stride = std::gcd(runs.row_stride, &mode == along.data() ? 0 : mode.strides[0]);
    }
    return {k_major, widest_copy(runs)};
  }

  [[nodiscard]] int64_t row_run() const { return run_of(rows_); }
  [[nodiscard]] int64_t depth_run() const { return run_of(depth_); }

  [[nodiscard]] std::string loader(int64_t tile_rows, int64_t tile_k) const {
    const bool is_matrix = row_run() % tile_rows == 0 && depth_run() % tile_k == 0;
    return fmt::format("{}Loader<Tile, kVector, kThreads, {}, {}, {}>", is_matrix ? "Corner" : "Mode", batches_.size(),
                       rows_.size(), depth_.size());
  }

  void bind(KernelStepBase& step, gpu::ModeView& view) const {
    bind_view(step, view, first_);
    bind_index(view.batches, batches_);
    bind_index(view.rows, rows_);
    bind_index(view.depth, depth_);
  }

 private:
  Matrix first_;
  Modes batches_, rows_, depth_;
};

Values portable_contract_facts(const v1::Problem& problem, const v1::Device& device) {
  const ModeProduct modes(problem, false);
  const ModeOperand a(problem, modes.groups, modes.groups.left), b(problem, modes.groups, modes.groups.right);
  Values facts = portable_facts(problem, modes.product, device, a.access(), b.access());
  facts.insert({{"a_run", a.row_run()}, {"b_run", b.row_run()}, {"k_run", std::gcd(a.depth_run(), b.depth_run())}});
  modes.correct_facts(problem, facts);
  return facts;
}

void build_portable_contract(const v1::Problem& problem, const v1::Device& /*device*/, const Point& point, Plan& plan) {
  const ModeProduct modes(problem, false);
  ModeOperand left(problem, modes.groups, modes.groups.left), right(problem, modes.groups, modes.groups.right);
  if (point.is("swap")) std::swap(left, right);
  const Product product = modes.product.oriented(point.is("swap"));
  KernelStep<gpu::PortableArguments<gpu::ModeView>> step;
  left.bind(step, step.arguments.left);
  right.bind(step, step.arguments.right);
  const KernelText text{kPortableContractHeader, "portable_contract", "PortableArguments<ModeView>",
                        portable_config(product, point, left.loader(point["tile_m"], point["tile_k"]),
                                        right.loader(point["tile_n"], point["tile_k"]))};
  finish_portable_step(step, problem, product, text, point, plan);
}

}  // namespace

bool copies_read_well(const v1::Problem& problem, size_t operand) {
  const int64_t bytes = matrix_at(problem, static_cast<int>(operand)).element_bytes();
  return ModeOperand(problem, ModeProduct(problem, false).groups, operand).access().vector * bytes == 16;
}

OwnFamily portable_contract_family() {
  Space space;
  space.facts({"batches_fit", "a_run", "b_run", "k_run"})
      .require("batches_fit", "its batches have more than four modes that do not merge");
  return {.name = "portable_contract",
          .form = Form::kContract,
          .space = portable_space(
              std::move(space),
              {.registers = "24 * (where(swap, b_run, a_run) % tile_m + where(swap, a_run, b_run) % tile_n + "
                            "k_run * element_bytes % 128 > 0)"}),
          .revision = revision_of_headers({kPortableContractHeader}),
          .facts = portable_contract_facts,
          .predict_us = predict_portable_us,
          .build = build_portable_contract};
}

}  // namespace warptune::kernels
