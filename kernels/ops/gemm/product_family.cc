#include "kernels/ops/gemm/product_family.h"

namespace warptune::kernels {

OwnFamily serving(const ProductView& view, const ProductFamily& kernels) {
  OwnFamily family{kernels.name, view.form, kernels.space, kernels.revision, nullptr, kernels.predict_us};
  family.space.facts({"is_product"}).require_first("is_product", "it is not one batch of matrix products");
  family.facts = [view, facts_of = kernels.facts, none = family.space.zero_facts()](const v1::Problem& problem,
                                                                                    const v1::Device& device) {
    const std::optional<Product> product = view.product_of(problem);
    if (!product) return none;
    Values facts = facts_of(problem, *product, device);
    facts["is_product"] = 1;
    return facts;
  };
  family.build = [view, build = kernels.build](const v1::Problem& problem, const v1::Device& device, const Point& point,
                                               Plan& plan) {
    if (view.add_first_steps != nullptr) view.add_first_steps(problem, device, plan);
    if (const std::optional<Product> product = view.product_of(problem)) build(problem, *product, point, plan);
  };
  return family;
}

}  // namespace warptune::kernels
