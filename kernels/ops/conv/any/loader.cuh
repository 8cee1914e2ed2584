// A warpgroup copies a tile of a WindowView through its registers into a stage, with K contiguous and swizzled as TMA
// would leave it. The view may have any strides.
//
// An element's address is the sum of a part for its row and a part for its K. Each lane works out the parts of a few
// rows and of a few values of K. The lanes run along whichever is closer together in memory, and the warp walks the
// other, whose parts it gets by shuffles.
#pragma once

#include "kernels/mainloop/sm90/pipeline.cuh"
#include "kernels/ops/conv/any/arguments.h"
#include "kernels/ops/conv/any/config.h"
#include "kernels/ops/conv/index_parts.cuh"
#include "kernels/ptx/elements.cuh"

namespace warptune::gpu {

/// A thread loads this many elements, a unit, before it stores them.
constexpr int kUnitElements = 32;

/// T is u16, u32 for a pair of those, or f32, which is rounded to tf32. The view's elements are L.words of them.
template <class T, ThreadLoad L, class Parts>
class ThreadOperand {
  using Element = typename Conditional<L.words == 4, uint4, T>::Type;
  static constexpr int kPerWord = 4 / sizeof(T), kDepth = kSlabRowBytes / sizeof(Element),
                       kUnitRows = 4 * kUnitElements / kPerWord;
  static constexpr bool kIsPadded = Parts::kIsPadded;
  /// With the lanes along the rows, each warp takes two of a row's eight 16-byte chunks.
  static constexpr int kPerChunk = 4 * kPerWord, kWalk = 2 * kPerChunk;
  /// With the lanes along K, so many take a row, and a warp takes L.words rows at once.
  static constexpr int kRowLanes = 32 / L.words;

 public:
  static constexpr int kUnits = (L.rows + kUnitRows - 1) / kUnitRows;

  /// For the tile at `first_row` of `rows`. What it stores for rows past the end is arbitrary.
  ThreadOperand(const ThreadOperandArguments& args, u32 batch, u32 first_row, u32 rows)
      : args_(args),
        data_(static_cast<const Element*>(args.view.data) + batch * args.view.batch_stride),
        warp_(warp_index() % 4),
        first_row_(first_row),
        last_row_(rows - 1) {
#pragma unroll
    for (int n = 0; n < kOwnRows; ++n) {
      const u32 own = 32 * n + lane_index();
      rows_[n] = part_of<L.rows_are_outer>(min(first_row + (L.lanes_along_rows ? own : 4 * own + warp_), last_row_));
      rows_[n].bits |= IndexPart::kPastEnd;
    }
  }

  void enter_step(u32 step) {
    first_k_ = step * kDepth;
#pragma unroll
    for (IndexPart& row : rows_) asm volatile("" : "+r"(row.offset));  // Its multiples would be kept in registers.
#pragma unroll
    for (int n = 0; n < kOwnDepths; ++n) {
      const u32 k = L.lanes_along_rows ? own_first_k() + walked(lane_index() % kWalk)
                                       : first_k_ + lane_index() % kRowLanes * kPerWord + n;
      depths_[n] = part_of<!L.rows_are_outer>(k);
      if (k >= args_.depth) depths_[n].bits |= IndexPart::kPastEnd;
    }
  }

  void load(u32 (&values)[kUnitElements], int unit) const {
    if constexpr (L.lanes_along_rows) {
      load_along_rows(values, unit);
    } else {
      load_along_depth(values, unit);
    }
  }

  /// `tile` is the address of the operand's tile in a stage.
  void store(u32 tile, const u32 (&values)[kUnitElements], int unit) const {
    const u32 lane = lane_index();
    if constexpr (L.lanes_along_rows) {
#pragma unroll
      for (int n = 0; n < kUnitElements / kPerChunk; ++n) {
        const int row = unit * kUnitRows + n / 2 * 32;
        if (row >= L.rows || (row + 32 > L.rows && row + lane >= L.rows)) continue;
        const u32 chunk = (n % 2 * 4 + warp_) ^ lane % 8;
        shared_at<uint4>(tile + lane * kSlabRowBytes + chunk * 16, row * kSlabRowBytes) = words(values, 4 * n);
      }
    } else {
      const u32 own_row = warp_ + lane / kRowLanes * 4, byte = lane % kRowLanes * 4 * L.words;
#pragma unroll
      for (int n = 0; n < kUnitRows / 4; n += L.words) {
        const int row = unit * kUnitRows + 4 * n;
        if (row >= L.rows || (row + 4 * L.words > L.rows && row + own_row >= L.rows)) continue;
        const u32 to = tile + own_row * kSlabRowBytes + (byte ^ (row + own_row) % 8 * 16);
        if constexpr (L.words == 1) {
          shared_at<u32>(to, row * kSlabRowBytes) = word(values, n);
        } else {
          shared_at<uint4>(to, row * kSlabRowBytes) = words(values, n);
        }
      }
    }
  }

 private:
  static constexpr int kOwnRows = L.lanes_along_rows ? (L.rows + 31) / 32 : (L.rows + 127) / 128;
  static constexpr int kOwnDepths = L.lanes_along_rows ? 1 : kPerWord;

  /// How far the warp's value number `n` of K lies after its first.
  static constexpr int walked(int n) { return n / kPerChunk * 4 * kPerChunk + n % kPerChunk; }
  u32 own_first_k() const { return first_k_ + warp_ * kPerChunk; }
  i32 even_step() const {
    return static_cast<i32>(L.lanes_along_rows == L.rows_are_outer ? args_.view.inner_steps[0]
                                                                   : args_.view.outer_steps[0]);
  }
  /// `from + elements`. The compiler would regroup a sum of several of these into many more instructions.
  static const Element* advanced(const Element* from, i32 elements) {
    asm("mad.wide.s32 %0, %1, %2, %0;" : "+l"(from) : "r"(elements), "n"(static_cast<int>(sizeof(Element))));
    return from;
  }

  void load_along_rows(u32 (&values)[kUnitElements], int unit) const {
    const int left = args_.depth - own_first_k();
    const Element* line = advanced(data_, own_first_k() * even_step());
#pragma unroll
    for (int n = 0; n < kWalk; ++n) {
      const IndexPart depth = L.is_walk_even ? IndexPart{} : Parts::held_by(n, depths_[0]);
      if (!L.is_walk_even) line = advanced(data_, depth.offset);
      if (L.is_walk_even && n > 0) line = advanced(line, (walked(n) - walked(n - 1)) * even_step());
#pragma unroll
      for (int j = 0; j < kUnitRows / 32; ++j) {
        const int own = unit * kUnitRows / 32 + j;
        if (own >= kOwnRows) continue;
        const bool exists = kIsPadded ? (depth.bits & rows_[own].bits) == 0 : walked(n) < left;
        load_if(values + j * kWalk + n, advanced(line, rows_[own].offset), exists);
      }
    }
  }

  void load_along_depth(u32 (&values)[kUnitElements], int unit) const {
    const u32 own = lane_index() / kRowLanes, first_row = first_row_ + warp_ + 4 * own;
    const Element* firsts[kPerWord];
    int rows_left[kPerWord];
#pragma unroll
    for (int e = 0; e < kPerWord; ++e) {
      firsts[e] = advanced(data_, depths_[e].offset);
      if (L.is_walk_even) firsts[e] = advanced(firsts[e], (first_row + unit * kUnitRows) * even_step());
      rows_left[e] = depths_[e].bits & IndexPart::kPastEnd ? 0 : last_row_ + 1 - first_row;
    }
#pragma unroll
    for (int n = 0; n < kUnitRows / 4; n += L.words) {
      const int i = unit * kUnitRows / 4 + n;
      if (4 * i >= L.rows) continue;
      const IndexPart row = L.is_walk_even ? IndexPart{} : Parts::held_by(i % 32 + own, rows_[i / 32]);
#pragma unroll
      for (int e = 0; e < kPerWord; ++e) {
        const Element* from = L.is_walk_even ? firsts[e] : advanced(firsts[e], row.offset);
        if (L.is_walk_even) firsts[e] = advanced(firsts[e], 4 * L.words * even_step());
        const bool exists = L.is_walk_even ? 4 * i < rows_left[e]
                                           : (depths_[e].bits & (kIsPadded ? row.bits : IndexPart::kPastEnd)) == 0;
        load_if(values + n * kPerWord + e, from, exists);
      }
    }
  }

  template <bool kOuter>
  IndexPart part_of(u32 index) const {
    return Parts::template of<kOuter>(args_.view, index);
  }

  static u32 word(const u32 (&values)[kUnitElements], int n) {
    if constexpr (kSame<T, u16>) return __byte_perm(values[2 * n], values[2 * n + 1], 0x5410);
    u32 bits = values[n];
    if constexpr (kSame<T, f32>) asm("cvt.rn.tf32.f32 %0, %1;" : "=r"(bits) : "f"(__uint_as_float(bits)));
    return bits;
  }

  static uint4 words(const u32 (&values)[kUnitElements], int n) {
    return {word(values, n), word(values, n + 1), word(values, n + 2), word(values, n + 3)};
  }

  const ThreadOperandArguments& args_;
  const Element* data_;
  u32 warp_, first_row_, last_row_, first_k_;
  IndexPart rows_[kOwnRows], depths_[kOwnDepths];
};

}  // namespace warptune::gpu
