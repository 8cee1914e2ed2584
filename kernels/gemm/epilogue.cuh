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

/// One warp's part of a tile: kBlocks blocks of 16 rows by kColumns, which lie kBlockRows apart.
template <class Formula, class Writer, int kBlocks, int kBlockRows, int kColumns>
class Epilogue {
 public:
  /// Each warp has two slots for staged operands, in shared memory from `slots` on.
  Epilogue(const EpilogueArguments& args, Corner corner, u32 slots = 0, u32 warp = 0)
      : args_(args), corner_(corner), slots_(slots + 2 * warp * Fragments::kSlotBytes) {}

  /// Starts the operands on their way, before the sums are computed.
  void prefetch() const {
#pragma unroll
    for (int block = 0; block < kBlocks; ++block) {
      Formula::Operands::prefetch(args_, args_.operands, corner_.moved(block * kBlockRows, 0), kColumns);
    }
    await<0>();  // The tile before may have been finished by another block, and its operands left unread.
    stage(0);
    stage(1);
  }

  /// Goes patch by patch, with the next patches' operands on their way.
  template <class Sum>
  void store(const Sum (&sums)[kBlocks * kColumns / 2], Writer& writer) const {
    Fragments fragments[2];
    load(fragments[0], 0);
#pragma unroll
    for (int p = 0; p < kPatches; ++p) {
      if (p + 1 < kPatches) load(fragments[(p + 1) % 2], p + 1);
      await<1>();
      const Corner patch = corner_of(p);
      const Sum* from = sums + p / kAcross * kColumns / 2 + p % kAcross * 4 * kGroups;
      const auto value = [&](int g, int half, int e) {
        return Formula::value(ElementContext<Formula, Sum, Fragments>{args_, fragments[p % 2], lane_corner(patch), half,
                                                                      g, e, from[4 * g + 2 * half + e]});
      };
      Pair<typename Formula::Output> values[kGroups][2];
#pragma unroll
      for (int n = 0; n < 2 * kGroups; ++n) {
        if (n / 2 < groups_of(p)) {
          values[n / 2][n % 2] = narrow<typename Formula::Output>(value(n / 2, n % 2, 0), value(n / 2, n % 2, 1));
        }
      }
      stage(p + 2);
      if (patch.row < args_.rows && patch.column < args_.columns) writer.write(args_, patch, values, groups_of(p));
    }
  }

 private:
  static constexpr int kGroups = Writer::kGroups;
  static constexpr int kAcross = (kColumns / 8 + kGroups - 1) / kGroups;
  static constexpr int kPatches = kBlocks * kAcross;
  using Fragments = typename Formula::Operands::template Fragments<kGroups>;

  Corner corner_of(int p) const { return corner_.moved(p / kAcross * kBlockRows, p % kAcross * 8 * kGroups); }
  static int groups_of(int p) { return min(kGroups, kColumns / 8 - p % kAcross * kGroups); }
  u32 slot_of(int p) const { return slots_ + p % 2 * Fragments::kSlotBytes; }

  void load(Fragments& fragments, int p) const {
    fragments.load(args_, args_.operands, corner_of(p), groups_of(p), slot_of(p));
  }

  void stage(int p) const {
    if constexpr (Fragments::kSlotBytes > 0) {
      __syncwarp();
      if (p < kPatches) Fragments::stage(args_, args_.operands, corner_of(p), groups_of(p), slot_of(p));
      commit_copies();
    }
  }

  /// Until all but the newest kPending patches are in their slots.
  template <int kPending>
  static void await() {
    if constexpr (Fragments::kSlotBytes > 0) {
      wait_for_copies<kPending>();
      __syncwarp();
    }
  }

  const EpilogueArguments& args_;
  Corner corner_;
  u32 slots_;
};

}  // namespace warptune::gpu
