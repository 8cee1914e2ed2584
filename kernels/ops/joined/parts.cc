#include "kernels/ops/joined/parts.h"

#include <algorithm>

#include "kernels/ops/families.h"

namespace warptune::kernels {
namespace {

/// The facts of a part, as if the problem were as many such parts as make up its width.
Values facts_of_part(const ProductFamily& kernels, const v1::Problem& problem, const Product& part,
                     const v1::Device& device) {
  Values facts = kernels.facts(problem, part, device);
  facts["work_percent"] = 100 * problem.gemm().n() / part.output.columns;
  facts["traffic_bytes"] = facts["traffic_bytes"] / facts["work_percent"] * 100;
  return facts;
}

}  // namespace

std::vector<Product> parts_of(const v1::Problem& joined) {
  std::vector<Product> parts;
  Panel panel = whole_of(joined.gemm());
  panel.columns = {};
  for (const int64_t columns : joined.gemm().parts()) {
    panel.columns = {panel.columns.first + panel.columns.count, columns};
    parts.emplace_back(joined, panel);
  }
  return parts;
}

OwnFamily part_by_part(const ProductFamily& kernels) {
  const OwnFamily of_one{kernels.name, Form::kJoined, kernels.space, kernels.revision, nullptr, kernels.predict_us};
  OwnFamily family = of_one;
  // The configuration is that of the widest part.
  family.facts = [kernels](const v1::Problem& problem, const v1::Device& device) {
    const auto& widths = problem.gemm().parts();
    return facts_of_part(kernels, problem, parts_of(problem)[std::ranges::max_element(widths) - widths.begin()],
                         device);
  };
  family.build = [kernels, of_one](const v1::Problem& problem, const v1::Device& device, const Point& point,
                                   Plan& plan) {
    build_in_turn(plan, parts_of(problem), [&](const Product& part) {
      kernels.build(problem, part, closest_point(of_one, facts_of_part(kernels, problem, part, device), point.config()),
                    plan);
    });
  };
  return family;
}

}  // namespace warptune::kernels
