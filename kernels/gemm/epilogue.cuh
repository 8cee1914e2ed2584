// Turns a warp's sums into output: the user's formula, one rounding, and a writer.
//
// The host writes the Formula: its types, its Operands, and value(at), which is the expression.
#pragma once

#include "kernels/gemm/operands.cuh"

namespace warptune::gpu {

/// What a formula can ask about one element of the output.
template <class Formula, class Sum, class Fragments>
struct ElementContext {
  const EpilogueArguments& args;
  const Fragments& fragments;
  Corner lane;
  int half, group, e;
  Sum sum;

  auto acc() const {
    if constexpr (kIsInteger<Sum>) {
      return sum;
    } else {
      return static_cast<typename Formula::Real>(sum);
    }
  }
  int row() const { return lane.row + 8 * half; }
  int column() const { return lane.column + 8 * group + e; }
  int z() const { return lane.batch; }
  int i() const { return Formula::kSwapped ? column() : row(); }
  int j() const { return Formula::kSwapped ? row() : column(); }
  auto scalar(int index) const { return static_cast<typename Formula::Real>(args.scalars[index]); }

  template <int kIndex>
  auto operand() const {
    return fragments.template at<kIndex>(half, group, e);
  }
};

/// Writes patches straight from registers, at any strides.
template <class Formula>
struct DirectWriter {
  using Output = typename Formula::Output;
  static constexpr int kGroups = 4;

  void write(const EpilogueArguments& args, Corner patch, const Pair<Output> (&values)[kGroups][2], int groups) const {
    const Corner lane = lane_corner(patch);
    const i64 stride = Formula::kOutputInPairs ? 1 : args.output.column_stride;
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const u32 row = lane.row + 8 * half;
      Output* to = element_at<Output>(args.output, lane.batch, row, lane.column * stride);
      const int inside = row < args.rows ? args.columns - lane.column : 0;
#pragma unroll
      for (int g = 0; g < groups; ++g) {
        if constexpr (Formula::kOutputInPairs) {
          if (8 * g < inside) *reinterpret_cast<Pair<Output>*>(to + 8 * g) = values[g][half];
        } else {
          if (8 * g < inside) to[8 * g * stride] = values[g][half][0];
          if (8 * g + 1 < inside) to[(8 * g + 1) * stride] = values[g][half][1];
        }
      }
    }
  }
};

/// A warp holds kBlocks blocks of 16 rows by kColumns, which lie kBlockRows apart.
template <class Formula, int kBlocks, int kBlockRows, int kColumns>
struct Epilogue {
  static void prefetch(const EpilogueArguments& args, Corner corner) {
#pragma unroll
    for (int block = 0; block < kBlocks; ++block) {
      Formula::Operands::prefetch(args, args.operands, corner.moved(block * kBlockRows, 0), kColumns);
    }
  }

  /// Goes patch by patch, with the next patch's operands on their way.
  template <class Writer, class Sum>
  static void store(const EpilogueArguments& args, Corner corner, const Sum (&sums)[kBlocks * kColumns / 2],
                    Writer& writer) {
    constexpr int kGroups = Writer::kGroups;
    constexpr int kAcross = (kColumns / 8 + kGroups - 1) / kGroups;
    using Fragments = typename Formula::Operands::template Fragments<kGroups>;
    const auto corner_of = [&](int p) { return corner.moved(p / kAcross * kBlockRows, p % kAcross * 8 * kGroups); };
    const auto groups_of = [](int p) { return min(kGroups, kColumns / 8 - p % kAcross * kGroups); };

    Fragments fragments[2];
    fragments[0].load(args, args.operands, corner, groups_of(0));
#pragma unroll
    for (int p = 0; p < kBlocks * kAcross; ++p) {
      if (p + 1 < kBlocks * kAcross)
        fragments[(p + 1) % 2].load(args, args.operands, corner_of(p + 1), groups_of(p + 1));
      const Corner patch = corner_of(p);
      const Sum* from = sums + p / kAcross * kColumns / 2 + p % kAcross * 4 * kGroups;
      const auto value = [&](int g, int half, int e) {
        return Formula::value(ElementContext<Formula, Sum, Fragments>{args, fragments[p % 2], lane_corner(patch), half,
                                                                      g, e, from[4 * g + 2 * half + e]});
      };
      Pair<typename Formula::Output> values[kGroups][2];
#pragma unroll
      for (int n = 0; n < 2 * kGroups; ++n) {
        if (n / 2 < groups_of(p)) {
          values[n / 2][n % 2] = narrow<typename Formula::Output>(value(n / 2, n % 2, 0), value(n / 2, n % 2, 1));
        }
      }
      if (patch.row < args.rows && patch.column < args.columns) writer.write(args, patch, values, groups_of(p));
    }
  }
};

}  // namespace warptune::gpu
