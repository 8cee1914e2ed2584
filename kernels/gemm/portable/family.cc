// From a configuration of the portable GEMM to its source and its Launch.
#include "kernels/gemm/portable/family.h"

#include <fmt/core.h>

#include "kernels/catalog/device_code.h"
#include "kernels/gemm/division.h"
#include "kernels/gemm/formula.h"
#include "kernels/gemm/portable/arguments.h"
#include "kernels/problem/dtype.h"

namespace warptune::kernels {
namespace {

const std::string& portable_header() {
  static const std::string kText = pasted_header("kernels/gemm/portable/kernel.cuh");
  return kText;
}

/// How the loader copies an operand of rows by K.
struct CopyAccess {
  explicit CopyAccess(const Matrix& operand)
      // ldmatrix cannot transpose bytes.
      : k_major(operand.element_bytes() == 1 || operand.row_stride == 0 ||
                operand.column_stride <= operand.row_stride) {
    const Matrix lines = k_major ? operand : operand.transposed();
    for (const int64_t bytes : {4, 8, 16}) {
      if (lines.has_rows_aligned_to(bytes) && lines.columns * operand.element_bytes() % bytes == 0)
        vector = std::max<int64_t>(1, bytes / operand.element_bytes());
    }
  }

  bool k_major;
  int64_t vector = 1;  ///< Elements in one copy.
};

Values portable_facts(const v1::Problem& problem, const v1::Device& device) {
  const Product plain(problem, false);
  const CopyAccess a(plain.left), b(plain.right);
  Values facts = product_facts(problem, device);
  facts.insert({{"a_k_major", a.k_major},
                {"b_k_major", b.k_major},
                {"a_vector", a.vector},
                {"b_vector", b.vector},
                {"epilogue_registers_plain", EpilogueNeeds(plain, 4).registers},
                {"epilogue_registers_swapped", EpilogueNeeds(Product(problem, true), 4).registers}});
  return facts;
}

std::string portable_config(const Product& product, const Point& point) {
  const char* sum = point.is("is_integer") ? "i32" : point["sum_bytes"] == 8 ? "f64" : "f32";
  return fmt::format(R"(
  using Left = {};
  using Right = {};
  using Sum = {};
  static constexpr auto kMultiplier = Multiplier({});
  static constexpr int kTileM = {}, kTileN = {}, kTileK = {}, kWarpsM = {}, kWarpsN = {}, kStages = {};
  static constexpr int kLeftVector = {}, kRightVector = {}, kLeftPadding = {}, kRightPadding = {};
  static constexpr bool kLeftKMajor = {}, kRightKMajor = {}, kSharesTiles = {};)",
                     dtype_name(product.left.dtype), dtype_name(product.right.dtype), sum, point["multiplier"],
                     point["tile_m"], point["tile_n"], point["tile_k"], point["warps_m"], point["warps_n"],
                     point["stages"], point["left_vector"], point["right_vector"], point["left_padding"],
                     point["right_padding"], point.is("left_k_major"), point.is("right_k_major"), point.is("shares"));
}

void build_portable(const v1::Problem& problem, const Point& point, Plan& plan) {
  const Product product(problem, point.is("swap"));
  KernelStep<gpu::PortableArguments> step;
  bind_view(step, step.arguments.left, product.left);
  bind_view(step, step.arguments.right, product.right);
  step.arguments.depth = point.u32("k");
  bind_schedule(step, step.arguments.schedule, point, point["threads"], point["threads"] / 32, plan);
  bind_epilogue(step, step.arguments.epilogue, problem, product);
  step.step().set_shared_bytes(point.u32("shared_bytes"));

  const KernelText text{portable_header(), "portable_gemm", "PortableArguments", portable_config(product, point),
                        point["threads"],  point["blocks"]};
  const int architecture = static_cast<int>(point["architecture"]);
  step.finish("warptune_portable_gemm", source_for(architecture, kernel_source(problem, product, text)), plan);
}

}  // namespace

Family portable_gemm_family() {
  return {"portable_gemm", portable_space(),    revision_of_code(formula_library() + portable_header()),
          portable_facts,  predict_portable_us, build_portable};
}

}  // namespace warptune::kernels
