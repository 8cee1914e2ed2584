// A family of GEMM kernels also serves other operations, wherever their problem is one batch of plain matrix products.
#pragma once

#include <optional>

#include "kernels/epilogue/product.h"
#include "kernels/family/own_family.h"

namespace warptune::kernels {

/// A family that needs nothing of a problem but its Product and its epilogue.
struct ProductFamily {
  std::string_view name;
  Space space;
  std::string revision;
  Values (*facts)(const v1::Problem&, const Product&, const v1::Device&);
  double (*predict_us)(const Point&);
  void (*build)(const v1::Problem&, const Product&, const Point&, Plan&);
};

/// How the problems of one form become products.
struct ProductView {
  Form form;
  /// The product with the strides of its operands. Empty if the problem is no plain product.
  std::optional<Product> (*product_of)(const v1::Problem&);
  /// Unless it is null, it adds the steps that write what the product leaves out.
  void (*add_first_steps)(const v1::Problem&, const v1::Device&, Plan&) = nullptr;
};

inline constexpr ProductView kGemmView = {Form::kGemm,
                                          [](const v1::Problem& gemm) { return std::optional<Product>(gemm); }};

/// The family for that form. It keeps its name.
OwnFamily serving(const ProductView& view, const ProductFamily& kernels);

}  // namespace warptune::kernels
