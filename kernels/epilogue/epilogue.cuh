// Turns a warp's sums into output: the user's formula, one rounding, and a writer.
//
// The host writes the Formula: its types, its Operands, and value(at), which is the expression.
#pragma once

#include "kernels/epilogue/operands.cuh"

namespace warptune::gpu {

/// What a formula can ask about one element of the output.
template <class Formula, class Sum>
struct ElementContext {
  const EpilogueArguments& args;
  Corner place;
  Sum sum;
  Sum second_sum = {};

  auto acc() const { return as_computed(sum); }
  auto acc2() const { return as_computed(second_sum); }
  static auto as_computed(Sum value) {
    if constexpr (kIsInteger<Sum>) {
      return value;
    } else {
      return static_cast<typename Formula::Real>(value);
    }
  }
  auto scalar(int index) const { return static_cast<typename Formula::Real>(args.scalars[index]); }

  int row_coordinate(int index, int digit) const { return coordinate(index, args.row_nest.split(place.row).of[digit]); }
  int column_coordinate(int index, int digit) const {
    return coordinate(index, args.column_nest.split(place.column).of[digit]);
  }
  int batch_coordinate(int digit) const { return args.batch_nest.split(place.batch).of[digit]; }
  int coordinate(int index, u32 digit) const {
    const CoordinateArguments& rule = args.coordinates[index];
    return rule.origin + rule.step * digit + rule.batch_step * place.batch;
  }

  template <int kIndex>
  auto operand() const {
    return Formula::Operands::template single<kIndex>(args, args.operands, place);
  }
};

/// The same for an element whose operands have been fetched with its patch.
template <class Formula, class Sum, class Fragments>
struct PatchContext : ElementContext<Formula, Sum> {
  const Fragments& fragments;
  int half, group, e;

  template <int kIndex>
  auto operand() const {
    return fragments.template at<kIndex>(half, group, e);
  }
};

/// As bits, what the formula may use in the box of `rows` by `columns` at `first`.
template <class Formula>
u32 inputs_used(const EpilogueArguments& args, Corner first, u32 rows, u32 columns) {
  const Corner last = {first.batch, min(first.row + rows, args.rows) - 1,
                       min(first.column + columns, args.columns) - 1};
  using Context = ElementContext<Formula, f32>;
  return Formula::inputs_used(Context{args, first}, Context{args, last});
}

template <class Formula>
using OutputRow =
    RowTail<typename Formula::Output, Formula::kOutputRows, Formula::kOutputColumns, Formula::kOutputNestsBatches>;

/// Writes patches straight from registers, at any strides.
template <class Formula>
struct DirectWriter {
  using Output = typename Formula::Output;
  static constexpr int kGroups = 4;

  void write(const EpilogueArguments& args, Corner patch, const Pair<Output> (&values)[kGroups][2], int groups) const {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const OutputRow<Formula> to(args, args.output, lane_corner(patch).moved(8 * half, 0));
#pragma unroll
      for (int g = 0; g < groups; ++g) {
        if constexpr (Formula::kOutputColumns == Along::kAlignedPairs) {
          if (to.has(8 * g)) *reinterpret_cast<Pair<Output>*>(to.at(8 * g)) = values[g][half];
        } else {
          if (to.has(8 * g)) *to.at(8 * g) = values[g][half][0];
          if (to.has(8 * g + 1)) *to.at(8 * g + 1) = values[g][half][1];
        }
      }
    }
  }
};

/// One warp's part of a tile: kBlocks blocks of 16 rows by kColumns, which lie kBlockRows apart.
template <class Formula, class Writer, int kBlocks, int kBlockRows, int kColumns>
class Epilogue {
 public:
  /// Loads the operands that are vectors. Each warp has two slots for staged ones, in shared memory from `slots` on.
  Epilogue(const EpilogueArguments& args, Corner corner, u32 slots = 0, u32 warp = 0)
      : args_(args),
        corner_(corner),
        slots_(slots + 2 * warp * Fragments::kSlotBytes),
        held_(args, args.operands, corner) {}

  /// Asks L2 for the operands that are matrices.
  void prefetch() const {
#pragma unroll
    for (int block = 0; block < kBlocks; ++block) {
      Formula::Operands::prefetch(args_, args_.operands, masked(corner_.moved(block * kBlockRows, 0), kColumns),
                                  kColumns);
    }
  }

  /// Starts the first patches' operands on their way, before the sums are computed.
  void begin() const {
    await<0>();  // The tile before may have been finished by another block, and its operands left unread.
    stage(0);
    stage(1);
  }

  template <class Sum, int kCount>
  void store(const Sum (&sums)[kCount], Writer& writer) const {
    evaluate(sums, [&](int block, int first_group, const auto& values, int groups) {
      const Corner patch = corner_.moved(block * kBlockRows, 8 * first_group);
      if (patch.row < args_.rows && patch.column < args_.columns) writer.write(args_, patch, values, groups);
    });
  }

  /// Gives `take` the values patch by patch, with the next patches' operands on their way. A second product's sums may
  /// follow the first's.
  template <class Sum, int kCount, class Take>
  void evaluate(const Sum (&sums)[kCount], Take take) const {
    constexpr int kSecond = kCount - kBlocks * kColumns / 2;
    Fragments fragments[2];
    load(fragments[0], 0);
#pragma unroll
    for (int p = 0; p < kPatches; ++p) {
      if (p + 1 < kPatches) load(fragments[(p + 1) % 2], p + 1);
      await<1>();
      const Corner patch = corner_of(p);
      const Sum* from = sums + p / kAcross * kColumns / 2 + p % kAcross * 4 * kGroups;
      const auto value = [&](int g, int half, int e) {
        const Corner place = lane_corner(patch).moved(8 * half, 8 * g + e);
        const int at = 4 * g + 2 * half + e;
        return Formula::value(PatchContext<Formula, Sum, Fragments>{
            {args_, place, from[at], from[kSecond + at]}, fragments[p % 2], half, g, e});
      };
      Pair<typename Formula::Output> values[kGroups][2];
#pragma unroll
      for (int n = 0; n < 2 * kGroups; ++n) {
        if (n / 2 < groups_of(p)) {
          if (n % 2 == 0) fragments[p % 2].enter(held_, p / kAcross, p % kAcross * kGroups + n / 2);
          values[n / 2][n % 2] = narrow<typename Formula::Output>(value(n / 2, n % 2, 0), value(n / 2, n % 2, 1));
        }
      }
      stage(p + 2);
      take(p / kAcross, p % kAcross * kGroups, values, groups_of(p));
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

  MaskedPatch masked(Corner corner, u32 columns) const {
    return {corner, inputs_used<Formula>(args_, corner, 16, columns)};
  }
  MaskedPatch patch_of(int p) const { return masked(corner_of(p), 8 * groups_of(p)); }

  void load(Fragments& fragments, int p) const {
    fragments.load(args_, args_.operands, patch_of(p), groups_of(p), slot_of(p));
  }

  void stage(int p) const {
    if constexpr (Fragments::kSlotBytes > 0) {
      __syncwarp();
      if (p < kPatches) Fragments::stage(args_, args_.operands, patch_of(p), groups_of(p), slot_of(p));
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
  typename Formula::Operands::template Held<WarpShape<kBlocks, kBlockRows, kColumns>> held_;
};

}  // namespace warptune::gpu
