// The tensors that an epilogue reads, fetched in the layout of the accumulators.
//
// A patch is 16 rows by some groups of 8 columns. In each group a lane holds columns 2*(lane%4) and the next, in rows
// lane/4 (half 0) and lane/4 + 8 (half 1). wgmma and mma.sync agree on this.
#pragma once

#include "kernels/device/elements.cuh"
#include "kernels/device/grid.cuh"
#include "kernels/device/memory.cuh"
#include "kernels/gemm/schedule.cuh"

namespace warptune::gpu {

/// This lane's first element in a patch.
inline Corner lane_corner(Corner patch) { return patch.moved(lane_index() / 4, lane_index() % 4 * 2); }

template <class T>
T* element_at(const View& view, u32 batch, u32 row, i64 column_offset) {
  return static_cast<T*>(view.data) + batch * view.batch_stride + row * view.row_stride + column_offset;
}

/// How a tensor's elements follow each other along the columns.
enum class Along { kConstant, kStrided, kAlignedPairs };

template <class T, bool kVariesByRow, Along kColumns>
struct Operand {
  /// A lane's elements of one patch. They stay as they were loaded, so that nothing waits for them before their use.
  template <int kGroups>
  class Fragment {
   public:
    void load(const EpilogueArguments& args, const View& view, Corner patch, int groups) {
      const Corner lane = lane_corner(patch);
#pragma unroll
      for (int half = 0; half < kHalves; ++half) {
        const u32 row = kVariesByRow ? min(lane.row + 8 * half, args.rows - 1) : 0;
        const i64 stride = kColumns == Along::kStrided ? view.column_stride : kColumns == Along::kAlignedPairs;
        const T* from = element_at<T>(view, lane.batch, row, lane.column * stride);
        const int inside = args.columns - lane.column;
        if constexpr (kColumns == Along::kConstant) singles_[half][0] = *from;
#pragma unroll
        for (int g = 0; g < groups; ++g) {
          if constexpr (kColumns == Along::kAlignedPairs) {
            pairs_[half][g] = 8 * g < inside ? *reinterpret_cast<const Pair<T>*>(from + 8 * g) : Pair<T>{};
          } else if constexpr (kColumns == Along::kStrided) {
            singles_[half][2 * g] = 8 * g < inside ? from[8 * g * stride] : T{};
            singles_[half][2 * g + 1] = 8 * g + 1 < inside ? from[(8 * g + 1) * stride] : T{};
          }
        }
      }
    }

    auto at(int half, int group, int e) const {
      if constexpr (kColumns == Along::kAlignedPairs) return widen(pairs_[half % kHalves][group][e]);
      return widen(singles_[half % kHalves][kColumns == Along::kStrided ? 2 * group + e : 0]);
    }

   private:
    static constexpr int kHalves = kVariesByRow ? 2 : 1;
    Pair<T> pairs_[kHalves][kGroups];
    T singles_[kHalves][2 * kGroups];
  };

  /// Asks L2 for 16 rows, long before they are loaded.
  static void prefetch(const EpilogueArguments& args, const View& view, Corner corner, u32 columns) {
    const u32 row = corner.row + lane_index();
    if (kColumns == Along::kAlignedPairs && lane_index() < (kVariesByRow ? 16 : 1) && row < args.rows &&
        corner.column < args.columns) {
      prefetch_range(element_at<T>(view, corner.batch, row, corner.column),
                     min(columns, args.columns - corner.column) * sizeof(T));
    }
  }
};

template <class... Operands>
struct OperandList {
  template <int kGroups>
  struct Fragments {
    void load(const EpilogueArguments&, const View*, Corner, int) {}
  };

  static void prefetch(const EpilogueArguments&, const View*, Corner, u32) {}
};

template <class First, class... Rest>
struct OperandList<First, Rest...> {
  template <int kGroups>
  struct Fragments {
    typename First::template Fragment<kGroups> first;
    typename OperandList<Rest...>::template Fragments<kGroups> rest;

    void load(const EpilogueArguments& args, const View* views, Corner patch, int groups) {
      first.load(args, *views, patch, groups);
      rest.load(args, views + 1, patch, groups);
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

  static void prefetch(const EpilogueArguments& args, const View* views, Corner corner, u32 columns) {
    First::prefetch(args, *views, corner, columns);
    OperandList<Rest...>::prefetch(args, views + 1, corner, columns);
  }
};

}  // namespace warptune::gpu
