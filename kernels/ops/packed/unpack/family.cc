#include <algorithm>

#include "core/problem/gemm/packing.h"
#include "kernels/family/device_code.h"
#include "kernels/ops/families.h"
#include "kernels/ops/packed/format.h"
#include "kernels/ops/packed/unpack/unpack.h"

namespace warptune::kernels {
namespace {

constexpr int64_t kMostPieces = 1024;

/// Some columns of the output, whose weights are unpacked together.
struct Piece {
  Piece(const v1::Problem& problem, Range columns) {
    const v1::Gemm& gemm = problem.gemm();
    const PackedShape shape(gemm);
    const auto in_units = [&](int64_t unit) { return Range{columns.first / unit, ceil_div(columns.count, unit)}; };
    strips = gemm.packing().transposed() ? Range{0, shape.strips} : in_units(kPanelOutputs);
    panels = gemm.packing().transposed() ? in_units(kPanelInputs) : Range{0, shape.panels};
    panel = {{0, 1}, {0, gemm.m()}, columns};
  }

  [[nodiscard]] int64_t bytes() const { return 2 * strips.count * kPanelOutputs * panels.count * kPanelInputs; }

  [[nodiscard]] Product product(const v1::Problem& problem, const v1::Address& unpacked) const {
    Product product = packed_product(problem, panel);
    const int64_t pitch = panels.count * kPanelInputs;
    const bool is_transposed = problem.gemm().packing().transposed();
    product.right.base = unpacked;
    product.right.row_stride = is_transposed ? 1 : pitch;
    product.right.column_stride = is_transposed ? pitch : 1;
    return product;
  }

  Panel panel;
  Range strips, panels;
};

/// The fewest even pieces that fit in the workspace. Once they are several, a part of it is left for partial sums.
std::vector<Range> pieces_of(const v1::Problem& problem) {
  const int64_t columns = std::max<int64_t>(problem.gemm().n(), 1), room = problem.workspace_bytes();
  for (int64_t count = 1;; ++count) {
    const int64_t width = round_up(ceil_div(columns, count), kPanelInputs);
    const int64_t bytes = Piece(problem, {0, std::min(width, columns)}).bytes();
    if (bytes <= (count == 1 ? room : room / 8 * 7) || width == kPanelInputs || count == kMostPieces)
      return ranges_of(columns, width);
  }
}

/// `first` is the widest piece, whose room in the workspace they all take.
Values piece_facts(const ProductFamily& kernels, const v1::Problem& problem, const v1::Device& device,
                   const Piece& piece, const Piece& first) {
  Values facts = kernels.facts(problem, piece.product(problem, {}), device);
  const int64_t columns = piece.panel.columns.count;
  facts["workspace"] -= first.bytes();
  facts["work_percent"] = 100 * std::max(problem.gemm().n(), columns) / columns;
  facts["traffic_bytes"] = facts["a_total_bytes"] + piece.bytes() + facts["m"] * columns * facts["output_bytes"];
  facts["unpacked_bytes"] = piece.bytes();
  facts["is_rounded"] = problem.gemm().packing().rounds_activations();
  return facts;
}

}  // namespace

OwnFamily after_unpacking(std::string_view name, const ProductFamily& kernels) {
  OwnFamily family{name, Form::kPacked, kernels.space,
                   revision_of_code(kernels.revision + pasted_header(kUnpackHeader))};
  family.space.facts({"unpacked_bytes", "is_rounded"})
      .require_first("not is_rounded", "it takes no rounded activations");
  family.facts = [kernels](const v1::Problem& problem, const v1::Device& device) {
    const Piece first(problem, pieces_of(problem).front());
    return piece_facts(kernels, problem, device, first, first);
  };
  family.predict_us = [kernels](const Point& point) {
    const double unpacking_us = 1.5 + 1.3 * point.real("unpacked_bytes") / (900 * point.real("gb_per_s"));
    return kernels.predict_us(point) + unpacking_us * point.real("work_percent") / 100;
  };
  family.build = [kernels, of_piece = family](const v1::Problem& problem, const v1::Device& device, const Point& point,
                                              Plan& plan) {
    const std::vector<Range> pieces = pieces_of(problem);
    const Piece first(problem, pieces.front());
    const v1::Address unpacked = reserve_scratch(plan, first.bytes());
    build_in_turn(plan, pieces, [&](const Range& columns) {
      const Piece piece(problem, columns);
      add_unpack_step(Strips(problem, 1), piece.strips, piece.panels, problem.tensors(0).dtype(), unpacked,
                      device.architecture(), plan);
      const Values facts = piece_facts(kernels, problem, device, piece, first);
      kernels.build(problem, piece.product(problem, unpacked), closest_point(of_piece, facts, point.config()), plan);
    });
  };
  return family;
}

}  // namespace warptune::kernels
