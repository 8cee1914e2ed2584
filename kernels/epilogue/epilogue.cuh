// Turns a warp's accumulators into output: the user's formula, one rounding, and a writer.
//
// The host generates the EpilogueOp: the formula's types, its Operands, and value(at), which evaluates it.
#pragma once

#include "kernels/epilogue/operands.cuh"

namespace warptune::gpu {

/// What a formula can ask about one element of the output.
template <class EpilogueOp, class Acc>
struct ElementContext {
  const EpilogueArguments& args;
  Corner place;
  Acc accumulator;
  Acc second_accumulator = {};

  auto acc() const { return as_computed(accumulator); }
  auto acc2() const { return as_computed(second_accumulator); }
  static auto as_computed(Acc value) {
    if constexpr (kIsInteger<Acc>) {
      return value;
    } else {
      return static_cast<typename EpilogueOp::Real>(value);
    }
  }
  auto scalar(int index) const { return static_cast<typename EpilogueOp::Real>(args.scalars[index]); }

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
    return EpilogueOp::Operands::template single<kIndex>(args, args.operands, place);
  }
};

/// The same for an element whose operands have been fetched with its patch.
template <class EpilogueOp, class Acc, class Fragments>
struct PatchContext : ElementContext<EpilogueOp, Acc> {
  const Fragments& fragments;
  int half, group, e;

  template <int kIndex>
  auto operand() const {
    return fragments.template at<kIndex>(half, group, e);
  }
};

/// The mask of the inputs that the formula may use in the box of `rows` by `columns` at `first`.
template <class EpilogueOp>
u32 inputs_used(const EpilogueArguments& args, Corner first, u32 rows, u32 columns) {
  const Corner last = {first.batch, min(first.row + rows, args.rows) - 1,
                       min(first.column + columns, args.columns) - 1};
  using Context = ElementContext<EpilogueOp, f32>;
  return EpilogueOp::inputs_used(Context{args, first}, Context{args, last});
}

template <class EpilogueOp>
using OutputRow = RowTail<typename EpilogueOp::Output, EpilogueOp::kOutputRows, EpilogueOp::kOutputColumns,
                          EpilogueOp::kOutputNestsBatches>;

/// Runs the epilogue on one element and stores it, unless it lies outside the output.
template <class EpilogueOp, class Acc>
void store_element(const EpilogueArguments& args, Corner place, Acc sum) {
  if (place.row >= args.rows || place.column >= args.columns) return;
  const auto value = EpilogueOp::value(ElementContext<EpilogueOp, Acc>{args, place, sum});
  *OutputRow<EpilogueOp>(args, args.output, place).at(0) = narrow<typename EpilogueOp::Output>(value, value)[0];
}

/// Writes patches straight from registers, at any strides.
template <class EpilogueOp>
struct DirectWriter {
  using Output = typename EpilogueOp::Output;
  static constexpr int kGroups = 4;

  void write(const EpilogueArguments& args, Corner patch, const Pair<Output> (&values)[kGroups][2], int groups) const {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const OutputRow<EpilogueOp> to(args, args.output, lane_corner(patch).moved(8 * half, 0));
#pragma unroll
      for (int g = 0; g < groups; ++g) {
        if constexpr (EpilogueOp::kOutputColumns == Along::kAlignedPairs) {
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
template <class EpilogueOp, class Writer, int kBlocks, int kBlockRows, int kColumns>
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
      EpilogueOp::Operands::prefetch(args_, args_.operands, masked(corner_.moved(block * kBlockRows, 0), kColumns),
                                     kColumns);
    }
  }

  /// Prefetches for the block's tile number `turn`, which takes `steps` K steps. A short tile does not last long enough
  /// to hide that latency, so it advances `ahead`, a copy of the tile scheduler, and prefetches for a later tile.
  /// `warp_row` is the warp's first row within any tile.
  template <class Scheduler>
  void prefetch_in_time(Scheduler&& ahead, u32 turn, u32 steps, u32 warp_row) const {
    if constexpr (EpilogueOp::Operands::kHasMatrix) {
      constexpr u32 kShortTileSteps = 4;
      const bool looks_ahead = steps <= kShortTileSteps;
      if (!looks_ahead || turn < Scheduler::kLookahead) prefetch();
      if (looks_ahead && Scheduler::kLookahead > 1 && !ahead.done()) ahead.next();
      if (looks_ahead && !ahead.done()) Epilogue(args_, ahead.next().corner.moved(warp_row, 0)).prefetch();
    }
  }

  /// Starts to copy the first two patches' staged operands. Call it before the tile is multiplied.
  void begin() const {
    await<0>();  // The tile before may have been finished by another block, and its operands left unread.
    stage(0);
    stage(1);
  }

  template <class Acc, int kCount>
  void store(const Acc (&acc)[kCount], Writer& writer) const {
    evaluate(acc, [&](int block, int first_group, const auto& values, int groups) {
      const Corner patch = corner_.moved(block * kBlockRows, 8 * first_group);
      if (patch.row < args_.rows && patch.column < args_.columns) writer.write(args_, patch, values, groups);
    });
  }

  /// Calls `take` with each patch's values, while the next patches' operands load. A second product's accumulators may
  /// follow the first's.
  template <class Acc, int kCount, class Take>
  void evaluate(const Acc (&acc)[kCount], Take take) const {
    constexpr int kSecond = kCount - kBlocks * kColumns / 2;
    Fragments fragments[2];
    load(fragments[0], 0);
#pragma unroll
    for (int p = 0; p < kPatches; ++p) {
      if (p + 1 < kPatches) load(fragments[(p + 1) % 2], p + 1);
      await<1>();
      const Corner patch = corner_of(p);
      const Acc* from = acc + p / kAcross * kColumns / 2 + p % kAcross * 4 * kGroups;
      const auto value = [&](int g, int half, int e) {
        const Corner place = lane_corner(patch).moved(8 * half, 8 * g + e);
        const int at = 4 * g + 2 * half + e;
        return EpilogueOp::value(PatchContext<EpilogueOp, Acc, Fragments>{
            {args_, place, from[at], from[kSecond + at]}, fragments[p % 2], half, g, e});
      };
      Pair<typename EpilogueOp::Output> values[kGroups][2];
#pragma unroll
      for (int n = 0; n < 2 * kGroups; ++n) {
        if (n / 2 < groups_of(p)) {
          if (n % 2 == 0) fragments[p % 2].enter(held_, p / kAcross, p % kAcross * kGroups + n / 2);
          values[n / 2][n % 2] = narrow<typename EpilogueOp::Output>(value(n / 2, n % 2, 0), value(n / 2, n % 2, 1));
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
  using Fragments = typename EpilogueOp::Operands::template Fragments<kGroups>;

  Corner corner_of(int p) const { return corner_.moved(p / kAcross * kBlockRows, p % kAcross * 8 * kGroups); }
  static int groups_of(int p) { return min(kGroups, kColumns / 8 - p % kAcross * kGroups); }
  u32 slot_of(int p) const { return slots_ + p % 2 * Fragments::kSlotBytes; }

  MaskedPatch masked(Corner corner, u32 columns) const {
    return {corner, inputs_used<EpilogueOp>(args_, corner, 16, columns)};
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

  /// Waits until all but the newest kPending patches are in their slots.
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
  typename EpilogueOp::Operands::template Held<WarpShape<kBlocks, kBlockRows, kColumns>> held_;
};

}  // namespace warptune::gpu
