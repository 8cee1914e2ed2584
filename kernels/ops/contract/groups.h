// A contraction as a batch of matrix products, whose indices each run over several modes.
#pragma once

#include "kernels/epilogue/product.h"
#include "kernels/family/modes.h"

namespace warptune::kernels {

/// The output's position among a Mode's strides.
constexpr size_t kOutputTensor = 2;

/// The modes by the tensors that have them, each group in the order that suits memory best.
struct Groups {
  Groups() = default;
  explicit Groups(const v1::Problem& problem);

  /// The rows of the left operand, or the columns of the right.
  [[nodiscard]] const Modes& own_of(size_t operand) const { return operand == left ? rows : columns; }

  /// The output's finest mode is never among the left operand's.
  size_t left = 0, right = 1;
  Modes batch, rows, columns, depth;
};

/// Those groups, cut to what a kernel can walk. The other modes of the rows and the columns have become batches.
struct ModeProduct {
  /// With `needs_one_stride`, an operand's rows are evenly spaced, as TMA's boxes are.
  ModeProduct(const v1::Problem& problem, bool needs_one_stride);
  ModeProduct(Groups groups, Product product) : groups(std::move(groups)), fits(true), product(std::move(product)) {}

  /// The facts that follow from the modes, in place of those of a plain product.
  void correct_facts(const v1::Problem& problem, Values& facts) const;

  Groups groups;
  bool fits;        ///< The epilogue has enough digits for the batches. If not, only facts may be taken from the rest.
  Product product;  ///< Its operands have no strides.
};

/// With the strides of its operands, if every index has one in every tensor.
std::optional<Product> as_plain_product(const v1::Problem& contraction);

}  // namespace warptune::kernels
