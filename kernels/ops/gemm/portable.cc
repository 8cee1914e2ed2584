#include "kernels/mainloop/sm80/space.h"
#include "kernels/mainloop/sm80/step.h"
#include "kernels/ops/families.h"

namespace warptune::kernels {
namespace {

constexpr std::string_view kPortableHeader = "kernels/mainloop/sm80/kernel.cuh";

CopyAccess copy_access(const Matrix& operand) {
  // ldmatrix cannot transpose bytes.
  const bool k_major =
      operand.element_bytes() == 1 || operand.row_stride == 0 || operand.column_stride <= operand.row_stride;
  return {k_major, widest_copy(k_major ? operand : operand.transposed())};
}

Values portable_gemm_facts(const v1::Problem& problem, const Product& product, const v1::Device& device) {
  return portable_facts(problem, product, device, copy_access(product.left), copy_access(product.right));
}

void build_portable_gemm(const v1::Problem& problem, const Product& given, const Point& point, Plan& plan) {
  constexpr std::string_view kLoader = "CopyLoader<Tile, kVector, kThreads>";
  const Product product = given.oriented(point.is("swap"));
  KernelStep<gpu::PortableArguments<gpu::View>> step;
  bind_view(step, step.arguments.left, product.left);
  bind_view(step, step.arguments.right, product.right);
  mark_rows(step, step.arguments.epilogue, point);
  const KernelText text{kPortableHeader, "portable_gemm", "PortableArguments<View>",
                        portable_config(product, point, kLoader, kLoader)};
  finish_portable_step(step, problem, product, text, point, plan);
}

}  // namespace

ProductFamily portable_gemm_family() {
  return {"portable_gemm",     portable_space(),    revision_of_headers({kPortableHeader}),
          portable_gemm_facts, predict_portable_us, build_portable_gemm};
}

}  // namespace warptune::kernels
