#include "kernels/family/modes.h"

#include <algorithm>

#include "core/base/spelling.h"
#include "core/expr/expr.h"
#include "core/problem/contract/contract.h"
#include "core/problem/expression_cuda.h"
#include "core/problem/problem.h"

namespace warptune::kernels {
namespace {

/// The order of strides in which 0 is the largest.
uint64_t coarseness(const Mode& mode, size_t tensor) { return static_cast<uint64_t>(mode.strides[tensor]) - 1; }

}  // namespace

Modes modes_of(const v1::Problem& problem) {
  const std::string own = join(coordinates_of(problem), "");
  std::vector<std::pair<const v1::Tensor*, std::string>> readers;
  if (problem.has_contract()) {
    for (int index = 0; const std::string& letters : letters_of(problem.contract()))
      readers.emplace_back(&problem.tensors(index++), letters);
  } else {
    readers.emplace_back(&output_of(problem), own);
  }
  for (const v1::Expr::Element& element : expr::elements_of(problem.epilogue())) {
    readers.emplace_back(&problem.tensors(tensor_index(problem, element.tensor())),
                         join({element.coordinates().begin(), element.coordinates().end()}, ""));
  }

  Modes modes;
  for (const char letter : problem.has_contract() ? distinct_letters(problem.contract()) : own) {
    Mode mode{.letters = {letter}};
    mode.is_counted = own.find(letter) != std::string::npos && expr::uses_name(problem.epilogue(), mode.letters);
    for (const auto& [tensor, letters] : readers) {
      int64_t& stride = mode.strides.emplace_back(0);
      for (int axis = 0; axis < tensor->shape_size(); ++axis) {
        if (letters[axis] != letter) continue;
        stride += tensor->strides(axis);  // A letter that stands twice walks a diagonal.
        mode.extent = tensor->shape(axis);
      }
    }
    if (mode.extent != 1) modes.push_back(std::move(mode));
  }
  return modes;
}

int64_t count_of(const Modes& modes) {
  int64_t count = std::ranges::count(modes, 0, &Mode::extent) > 0 ? 0 : 1;  // The others alone might overflow.
  for (const Mode& mode : modes) count *= mode.extent;
  return count;
}

void sort_by_stride(Modes& modes, size_t tensor) {
  std::ranges::stable_sort(modes, {}, [&](const Mode& mode) { return coarseness(mode, tensor); });
}

Modes merged(const Modes& modes) {
  const auto continues = [](const Mode& finer, const Mode& coarser) {
    return !finer.is_counted && !coarser.is_counted && finer.extent > 0 && coarser.extent > 0 &&
           std::ranges::equal(finer.strides, coarser.strides,
                              [&](int64_t a, int64_t b) { return a * finer.extent == b; });
  };
  Modes joined;
  for (const Mode& mode : modes) {
    if (joined.empty() || !continues(joined.back(), mode)) {
      joined.push_back(mode);
      continue;
    }
    joined.back().letters += mode.letters;
    joined.back().extent *= mode.extent;
  }
  return joined;
}

Modes seen_by(Modes modes, size_t tensor) {
  for (Mode& mode : modes) mode = {mode.letters, mode.extent, {mode.strides[tensor]}};
  return merged(modes);
}

const Mode* finest_of(const Modes& modes, size_t tensor) {
  const auto finest = std::ranges::min_element(modes, {}, [&](const Mode& mode) { return coarseness(mode, tensor); });
  return finest == modes.end() || finest->strides[tensor] == 0 ? nullptr : &*finest;
}

}  // namespace warptune::kernels
