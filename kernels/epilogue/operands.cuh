// The tensors that an epilogue reads, fetched in the layout of the accumulators.
//
// A patch is 16 rows by some groups of 8 columns. In each group a lane holds columns 2*(lane%4) and the next, in rows
// lane/4 (half 0) and lane/4 + 8 (half 1). wgmma and mma.sync agree on this.
#pragma once

#include "kernels/epilogue/table.cuh"
#include "kernels/ptx/elements.cuh"
#include "kernels/ptx/grid.cuh"
#include "kernels/ptx/memory.cuh"

namespace warptune::gpu {

/// This lane's first element in a patch.
inline Corner lane_corner(Corner patch) { return patch.moved(lane_index() / 4, lane_index() % 4 * 2); }

template <class T>
T* element_at(const View& view, u32 batch, u32 row, i64 column_offset) {
  return static_cast<T*>(view.data) + batch * view.batch_stride + row * view.row_stride + column_offset;
}

/// How a tensor's elements follow each other along the rows or the columns.
enum class Along { kConstant, kStrided, kAlignedPairs, kNested, kScattered };

/// The part of a tensor's row that starts at a given column.
template <class T, Along kRows, Along kColumns, bool kNestsBatches>
class RowTail {
 public:
  RowTail(const EpilogueArguments& args, const NestedView& view, Corner first)
      : args_(args),
        view_(view),
        column_(first.column),
        inside_(first.row < args.rows ? args.columns - first.column : 0),
        stride_(kColumns == Along::kStrided ? view.flat.column_stride : kColumns == Along::kAlignedPairs),
        first_(element_at<T>(view.flat, kNestsBatches ? 0 : first.batch, kRows == Along::kStrided ? first.row : 0,
                             column_ * stride_)) {
    if constexpr (kNestsBatches) first_ += args.batch_nest.split(first.batch).dot(view.batch_steps);
    if constexpr (kRows == Along::kNested) first_ += args.row_nest.split(first.row).dot(view.row_steps);
    if constexpr (kRows == Along::kScattered) {
      const i64 offset = inside_ > 0 ? row_offset(args.table, args.row_nest.split(first.row).dot(view.row_steps)) : -1;
      first_ += offset;
      if (offset < 0) inside_ = 0;
    }
  }

  bool has(int n) const {
    return n < inside_ && (kColumns != Along::kNested || digits(n).of[0] < args_.first_digit_limit);
  }
  T* at(int n) const { return first_ + (kColumns == Along::kNested ? digits(n).dot(view_.column_steps) : n * stride_); }

 private:
  Digits digits(int n) const { return args_.column_nest.split(column_ + n); }

  const EpilogueArguments& args_;
  const NestedView& view_;
  u32 column_;
  int inside_;
  i64 stride_;
  T* first_;
};

/// A warp's part of a tile: kBlocks blocks of 16 rows by kColumns, which lie kBlockRows apart.
template <int kBlockCount, int kRowsApart, int kColumnCount>
struct WarpShape {
  static constexpr int kBlocks = kBlockCount, kBlockRows = kRowsApart, kColumns = kColumnCount;
};

/// The points at which an operand can be fetched, earliest first. Each kind of operand overrides some of them.
template <class T, Along kRows, Along kColumns, bool kNestsBatches>
struct OperandBase {
  using Tail = RowTail<const T, kRows, kColumns, kNestsBatches>;
  static constexpr bool kIsSameInEveryRow = kRows == Along::kConstant;
  static constexpr bool kIsMatrix = !kIsSameInEveryRow && kColumns == Along::kAlignedPairs;

  /// Asks L2 for 16 rows, long before they are loaded. A bulk prefetch would serialize the lanes.
  static void prefetch(const EpilogueArguments& args, const NestedView& view, Corner corner, u32 columns) {
    if constexpr (kIsMatrix) {
      constexpr u32 kRun = 64 / sizeof(T);
      const u32 own_column = lane_index() / 16 * kRun;
      const Tail from(args, view, corner.moved(lane_index() % 16, own_column));
#pragma unroll
      for (u32 column = 0; column < columns; column += 2 * kRun) {
        if (own_column + column < columns && from.has(column)) prefetch_line(from.at(column));
      }
    }
  }

  /// What a lane keeps while the tile is multiplied.
  template <class Shape>
  struct Held {
    Held(const EpilogueArguments&, const NestedView&, Corner) {}
  };

  /// stage() copies a patch into a slot in shared memory, two patches before its use.
  template <int kGroups>
  static constexpr u32 kSlotBytes = 0;
  template <int kGroups>
  static void stage(const EpilogueArguments&, const NestedView&, Corner, int, u32) {}

  struct FragmentBase {
    /// Loads a patch into registers, one patch before its use.
    void load(const EpilogueArguments&, const NestedView&, Corner, int, u32) {}
    /// The whole warp calls this before each group of a block's columns.
    template <class Kept>
    void enter(const Kept&, int, int) {}
  };

  static void prefetch_single(const EpilogueArguments& args, const NestedView& view, Corner place) {
    if (const Tail from(args, view, place); from.has(0)) prefetch_line(from.at(0));
  }

  /// Loads a single element, which must exist, for kernels that do not work in patches.
  static auto single(const EpilogueArguments& args, const NestedView& view, Corner place) {
    return widen(*Tail(args, view, place).at(0));
  }
};

/// A tensor that is loaded straight into registers, at any strides.
template <class T, Along kRows, Along kColumns, bool kNestsBatches>
struct Operand : OperandBase<T, kRows, kColumns, kNestsBatches> {
  /// A lane's elements of one patch. They stay as they were loaded, so that nothing waits for them before their use.
  template <int kGroups>
  class Fragment : public Operand::FragmentBase {
   public:
    void load(const EpilogueArguments& args, const NestedView& view, Corner patch, int groups, u32) {
      const Corner lane = lane_corner(patch);
#pragma unroll
      for (int half = 0; half < kHalves; ++half) {
        const u32 row = kHalves == 2 ? min(lane.row + 8 * half, args.rows - 1) : 0;
        const typename Operand::Tail from(args, view, {lane.batch, row, lane.column});
        if constexpr (kColumns == Along::kConstant) singles_[half][0] = *from.at(0);
#pragma unroll
        for (int g = 0; g < groups; ++g) {
          if constexpr (kColumns == Along::kAlignedPairs) {
            pairs_[half][g] = from.has(8 * g) ? *reinterpret_cast<const Pair<T>*>(from.at(8 * g)) : Pair<T>{};
          } else if constexpr (kColumns != Along::kConstant) {
            singles_[half][2 * g] = from.has(8 * g) ? *from.at(8 * g) : T{};
            singles_[half][2 * g + 1] = from.has(8 * g + 1) ? *from.at(8 * g + 1) : T{};
          }
        }
      }
    }

    auto at(int half, int group, int e) const {
      if constexpr (kColumns == Along::kAlignedPairs) return widen(pairs_[half % kHalves][group][e]);
      return widen(singles_[half % kHalves][kColumns == Along::kConstant ? 0 : 2 * group + e]);
    }

   private:
    static constexpr int kHalves = kRows == Along::kConstant ? 1 : 2;
    Pair<T> pairs_[kHalves][kGroups];
    T singles_[kHalves][2 * kGroups];
  };
};

// Vectors are small enough to be loaded before the tile is multiplied, which hides their whole latency.

/// A tensor with one value for each row, or one for all.
template <class T, Along kRows, bool kNestsBatches>
struct HeldPerRow : OperandBase<T, kRows, Along::kConstant, kNestsBatches> {
  template <class Shape>
  struct Held {
    T values[Shape::kBlocks][2];

    Held(const EpilogueArguments& args, const NestedView& view, Corner corner) {
#pragma unroll
      for (int n = 0; n < 2 * Shape::kBlocks; ++n) {
        const u32 row = min(lane_corner(corner).row + n / 2 * Shape::kBlockRows + n % 2 * 8, args.rows - 1);
        values[n / 2][n % 2] = *typename HeldPerRow::Tail(args, view, {corner.batch, row, 0}).at(0);
      }
    }
  };

  template <int kGroups>
  class Fragment : public HeldPerRow::FragmentBase {
   public:
    template <class Shape>
    void enter(const Held<Shape>& held, int block, int) {
      values_[0] = held.values[block][0];
      values_[1] = held.values[block][1];
    }
    auto at(int half, int, int) const { return widen(values_[half]); }

   private:
    T values_[2];
  };
};

/// A tensor with one value for each column, such as a bias. Each lane holds two of every 64, for the whole warp.
template <class T, bool kNestsBatches>
struct HeldPerColumn : OperandBase<T, Along::kConstant, Along::kAlignedPairs, kNestsBatches> {
  template <class Shape>
  struct Held {
    Pair<T> pairs[(Shape::kColumns + 63) / 64];

    Held(const EpilogueArguments& args, const NestedView& view, Corner corner) {
      const typename HeldPerColumn::Tail from(args, view, {corner.batch, 0, corner.column + 2 * lane_index()});
#pragma unroll
      for (int column = 0; column < Shape::kColumns; column += 64)
        pairs[column / 64] = from.has(column) ? *reinterpret_cast<const Pair<T>*>(from.at(column)) : Pair<T>{};
    }
  };

  template <int kGroups>
  class Fragment : public HeldPerColumn::FragmentBase {
   public:
    template <class Shape>
    void enter(const Held<Shape>& held, int, int group) {
      const Pair<T> own = held.pairs[group / 8];
      const u32 holder = group % 8 * 4 + lane_index() % 4;
      if constexpr (sizeof(T) <= 2) {
        pair_.bits = __shfl_sync(~0U, u32{own.bits}, holder);
      } else {
        pair_ = {__shfl_sync(~0U, own.low, holder), __shfl_sync(~0U, own.high, holder)};
      }
    }
    auto at(int, int, int e) const { return widen(pair_[e]); }

   private:
    Pair<T> pair_;
  };
};

/// A matrix whose rows are whole 16-byte pieces. Its patches come through a slot in shared memory, which takes no
/// registers while they are on their way.
template <class T>
struct StagedOperand : OperandBase<T, Along::kStrided, Along::kAlignedPairs, false> {
  /// The padding keeps a warp's reads on different banks.
  template <int kGroups>
  static constexpr u32 kPitch = 8 * (kGroups + 1) * sizeof(T);
  template <int kGroups>
  static constexpr u32 kSlotBytes = 16 * kPitch<kGroups>;

  template <int kGroups>
  static void stage(const EpilogueArguments& args, const NestedView& view, Corner patch, int groups, u32 slot) {
    constexpr u32 kPiece = 16 / sizeof(T), kPieces = 8 * kGroups / kPiece, kLanes = kPieces < 32 ? kPieces : 32;
    const u32 first_row = lane_index() / kLanes, first_column = lane_index() % kLanes * kPiece;
    const T* from = element_at<T>(view.flat, patch.batch, patch.row + first_row, patch.column + first_column);
    const u32 to = slot + first_row * kPitch<kGroups> + first_column * sizeof(T);
    const int rows = min(16, static_cast<int>(args.rows - patch.row)) - first_row;
    const int columns = min(8 * groups, static_cast<int>(args.columns - patch.column)) - first_column;
#pragma unroll
    for (int row = 0; row < 16; row += 32 / kLanes, from += 32 / kLanes * view.flat.row_stride) {
#pragma unroll
      for (int column = 0; column < 8 * kGroups; column += kLanes * kPiece) {
        if (row < rows && column < columns)
          copy_async<16>(to + row * kPitch<kGroups> + column * sizeof(T), from + column, true);
      }
    }
  }

  template <int kGroups>
  class Fragment : public StagedOperand::FragmentBase {
   public:
    void load(const EpilogueArguments&, const NestedView&, Corner, int, u32 slot) {
      own_ = slot + lane_index() / 4 * kPitch<kGroups> + lane_index() % 4 * sizeof(Pair<T>);
    }

    auto at(int half, int group, int e) const {
      const Pair<T> pair = shared_at<Pair<T>>(own_, 8 * half * kPitch<kGroups> + 8 * group * sizeof(T));
      return widen(pair[e]);
    }

   private:
    u32 own_;
  };
};

/// A patch, and the mask of the operands that the formula may use in it.
struct MaskedPatch {
  Corner corner;
  u32 used;

  /// An operand that is not used is fetched from past the last column, where nothing is read.
  Corner for_first(const EpilogueArguments& args) const {
    return {corner.batch, corner.row, used % 2 == 1 ? corner.column : args.columns};
  }
  MaskedPatch for_rest() const { return {corner, used / 2}; }
};

template <class... Operands>
struct OperandList {
  static constexpr bool kHasMatrix = false;

  template <class Shape>
  struct Held {
    Held(const EpilogueArguments&, const NestedView*, Corner) {}
  };

  template <int kGroups>
  struct Fragments {
    static constexpr u32 kSlotBytes = 0;
    static void stage(const EpilogueArguments&, const NestedView*, MaskedPatch, int, u32) {}
    void load(const EpilogueArguments&, const NestedView*, MaskedPatch, int, u32) {}
    template <class Shape>
    void enter(const Held<Shape>&, int, int) {}
  };

  static void prefetch(const EpilogueArguments&, const NestedView*, MaskedPatch, u32) {}
  static void prefetch_single(const EpilogueArguments&, const NestedView*, Corner) {}
};

template <class First, class... Rest>
struct OperandList<First, Rest...> {
  static constexpr bool kHasMatrix = First::kIsMatrix || OperandList<Rest...>::kHasMatrix;

  template <class Shape>
  struct Held {
    typename First::template Held<Shape> first;
    typename OperandList<Rest...>::template Held<Shape> rest;

    Held(const EpilogueArguments& args, const NestedView* views, Corner corner)
        : first(args, *views, corner), rest(args, views + 1, corner) {}
  };

  template <int kGroups>
  struct Fragments {
    using Others = typename OperandList<Rest...>::template Fragments<kGroups>;
    static constexpr u32 kSlotBytes = First::template kSlotBytes<kGroups> + Others::kSlotBytes;

    typename First::template Fragment<kGroups> first;
    Others rest;

    static void stage(const EpilogueArguments& args, const NestedView* views, MaskedPatch patch, int groups, u32 slot) {
      First::template stage<kGroups>(args, *views, patch.for_first(args), groups, slot + Others::kSlotBytes);
      Others::stage(args, views + 1, patch.for_rest(), groups, slot);
    }

    void load(const EpilogueArguments& args, const NestedView* views, MaskedPatch patch, int groups, u32 slot) {
      first.load(args, *views, patch.for_first(args), groups, slot + Others::kSlotBytes);
      rest.load(args, views + 1, patch.for_rest(), groups, slot);
    }

    template <class Shape>
    void enter(const Held<Shape>& held, int block, int group) {
      first.enter(held.first, block, group);
      rest.enter(held.rest, block, group);
    }

    template <int kIndex>
    auto at(int half, int group, int e) const {
      if constexpr (kIndex == 0) {
        return first.at(half, group, e);
      } else {
        return rest.template at<kIndex - 1>(half, group, e);
      }
    }
  };

  template <int kIndex>
  static auto single(const EpilogueArguments& args, const NestedView* views, Corner place) {
    if constexpr (kIndex == 0) {
      return First::single(args, *views, place);
    } else {
      return OperandList<Rest...>::template single<kIndex - 1>(args, views + 1, place);
    }
  }

  static void prefetch(const EpilogueArguments& args, const NestedView* views, MaskedPatch patch, u32 columns) {
    First::prefetch(args, *views, patch.for_first(args), columns);
    OperandList<Rest...>::prefetch(args, views + 1, patch.for_rest(), columns);
  }

  static void prefetch_single(const EpilogueArguments& args, const NestedView* views, Corner place) {
    First::prefetch_single(args, *views, place);
    OperandList<Rest...>::prefetch_single(args, views + 1, place);
  }
};

}  // namespace warptune::gpu
