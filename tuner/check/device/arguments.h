// What the host passes to the bench's own kernels. Shared by host and device code.
//
// These kernels judge the candidates, so they share no code with them: a common mistake would pass unseen.
#pragma once

namespace warptune::reference {

using Index = long long;
using Word = unsigned long long;

/// The values of v1::DataType.
enum class Type {
  kF16 = 1,
  kBf16,
  kF32,
  kF64,
  kE4m3,
  kE5m2,
  kI8,
  kI32,
  kI64,
  kI16,
  kU8,
  kU16,
  kU32,
  kU64,
  kU4,
  kE2m1,
  kE8m0
};

enum class Pattern {
  kPoison,    ///< NaN, or an unlikely integer.
  kIntegers,  ///< From -2 to 2: every sum is exact, so a dropped or doubled term shows.
  kNormal,    ///< Lost precision shows, and the GPU draws the power that it would on real data.
  kRows,      ///< Numbers of a table's rows, with a few that are outside it.
  kDistinctRows,
};

constexpr int kThreads = 256;
constexpr int kMaxAxes = 8;

constexpr unsigned char poison_byte(Type type) { return type >= Type::kI8 ? 0xB3 : 0xFF; }

struct HalveArguments {
  void* data;
  Type type;  ///< One of the floats.
  Index count;
};

/// The format of packed weights, and where the parts of a panel start, in bytes. `panel_bytes` is 0 for other tensors.
struct Packing {
  Type codes, scales;
  int group;
  bool shares_scales, has_zero_points;
  int scales_at, zero_points_at, panel_bytes;
};

/// Turns packed weights into f32, as [outputs][inputs].
struct DecodeArguments {
  const unsigned char* packed;
  Packing packing;
  Index outputs, inputs;
  Type rounding;  ///< The weights are rounded to this type.
  float* weights;
};

struct FillArguments {
  void* data;
  Type type;
  Pattern pattern;
  Word seed;
  Index count;
  int axes;  ///< The axis with the least stride comes first.
  Index extents[kMaxAxes];
  Index strides[kMaxAxes];
  Index table_rows;
  int scale_log2;  ///< Normal floats are scaled by this power of two.
  Packing packing;
  Index first_word;  ///< Of packed weights, the place of `data` among them.
};

struct ChecksumArguments {
  const void* data;  ///< The address and the size are multiples of 16 bytes.
  Index bytes;
  Word* sum;
};

/// A thread copies this many pieces of 16 bytes.
constexpr int kCopyPieces = 4;

struct CopyArguments {
  void* to;
  const void* from;
  Index pieces;
};

/// Moves a tensor's elements between its own strides and a dense array.
struct StridedArguments {
  enum class Way { kGather, kScatter, kFill };

  Way way;
  void* strided;
  void* dense;
  unsigned char byte;  ///< For kFill, which has no dense array.
  int element_bytes;
  Index count;
  int axes;
  Index extents[kMaxAxes];
  Index strides[kMaxAxes];
};

struct FlushArguments {
  const void* data;  ///< It is read only to push everything else out of L2.
  Index bytes;
  const volatile unsigned* gate;
  unsigned release;  ///< The stream goes on when the host writes this to `gate`.
};

struct WatchArguments {
  unsigned long long* longest_gap_ns;
  unsigned long long duration_ns;
};

struct MatrixIndex {
  Index batch, row, column;
};

/// One of the loops that a batch, row or column number is split into.
struct StridedLoop {
  Index extent;
  int window;  ///< It steps through the window of this number, counted from 1, or with 0 through memory.
  Index step;
};

/// As a loop's window, this says that the loop steps along a table's row.
constexpr int kAlongRow = -1;

/// For a gather or a scatter. The offset selects an entry of `index`, which names a row. A missing row is zero.
struct RowTable {
  const int* index;
  int words;  ///< An entry takes this many 32-bit words. It is 0 if there is no table.
  Index rows, row_stride;
};

struct LoopGroup {
  int count;
  StridedLoop loops[kMaxAxes];  ///< The innermost comes first.
};

/// An axis along which the position is (start + steps) / divisor. Unless that is whole and inside, the element is zero.
struct WindowAxis {
  Index start, divisor, extent, stride;
};

/// A division of 32 bits is several times quicker.
constexpr Index quotient(Index x, Index y) {
  return (x | y) >> 32 == 0 ? static_cast<unsigned>(x) / static_cast<unsigned>(y) : x / y;
}

/// A batch of matrices. Steps and strides are in elements.
struct Matrices {
  const void* data;
  Type type;
  int window_count;
  LoopGroup batch, row, column;
  WindowAxis windows[3];
  RowTable table;

  /// Returns -1 for an element that is not in memory.
  [[nodiscard]] constexpr Index offset_of(MatrixIndex at) const {
    Index offset = 0, in_row = 0, positions[3] = {};
    const auto walk = [&](const LoopGroup& group, Index rest) {
#ifdef __CUDA_ARCH__
#pragma unroll 1  // Unrolled, it takes seconds to compile, and every first search waits for that.
#endif
      for (int n = 0; n < group.count; ++n) {
        const StridedLoop& loop = group.loops[n];
        const Index above = n + 1 == group.count ? 0 : quotient(rest, loop.extent);
        const Index moved = (rest - above * loop.extent) * loop.step;
        if (loop.window == 0) offset += moved;
        if (loop.window == kAlongRow) in_row += moved;
        for (int w = 0; w < 3; ++w) positions[w] += loop.window == w + 1 ? moved : 0;
        rest = above;
      }
    };
    walk(batch, at.batch);
    walk(row, at.row);
    walk(column, at.column);
    for (int w = 0; w < 3 && w < window_count; ++w) {
      const WindowAxis& window = windows[w];
      const Index steps = window.start + positions[w], position = window.divisor == 1 ? steps : steps / window.divisor;
      if (steps < 0 || position >= window.extent || position * window.divisor != steps) return -1;
      offset += position * window.stride;
    }
    if (table.words == 0) return offset;
    const int* row = table.index + offset * table.words;
    const bool exists = row[0] >= 0 && row[0] < table.rows && (table.words == 1 || row[1] == 0);
    return exists ? row[0] * table.row_stride + in_row : -1;
  }
};

/// The output is checked in blocks of at most kBlock by kBlock elements.
constexpr int kBlock = 64;

/// The blocks that are checked. Their accumulators and their bounds lie block after block, each row-major.
struct Coverage {
  const MatrixIndex* corners;
  Index rows, columns;  ///< The output's extents.
  int block_rows, block_columns;
};

struct ProductArguments {
  Coverage coverage;
  Matrices a, b;
  Index depth;
  double* acc;
  bool takes_magnitudes;  ///< Whether b's absolute values are used.
  int parts = 1;          ///< The blocks that share each sum.
  bool adds = false;      ///< Whether the sums are added to `acc`. They must be if there are several parts.
};

/// The product of each group with its expert's weights. `b`, `bias` and `scale` are indexed by the expert, the output's
/// column and the term. The last two have no data if the problem lacks them.
struct GroupedProductArguments {
  Coverage coverage;
  Matrices a, b, ends, bias, scale;
  Index experts, depth;
  bool along_k;
  int power;  ///< With 1 or 2, it sums that power of the terms' magnitudes, and adds no bias.
  int parts;
  double* acc;
  // These describe a `b` that is packed.
  Packing packing;
  Index expert_bytes, strip_bytes;
  bool is_transposed;
  Type rounding;
};

/// Widens a matrix's intervals by what rounding it to e4m3 may change.
struct RoundingSpreadArguments {
  const double* middles;
  double* spreads;
  Index rows, columns, pitch;
};

struct DeviationArguments {
  double* sums;
  Index count;
};

/// Rounds activations to e4m3 by each row's groups of 128, and writes what they then stand for as [rows][depth].
struct RoundingArguments {
  Matrices activations;
  Index rows, depth;
  float* rounded;
};

struct PoisonArguments {
  Matrices output;
  MatrixIndex extents;
  int element_bytes;
};

/// What an element may be. Two NaNs ask for NaN, and a NaN `low` alone allows anything.
template <class T>
struct alignas(2 * sizeof(T)) Bounds {
  T low, high;
};

constexpr bool needs_wide_bounds(Type type) { return type == Type::kF64 || type > Type::kI8; }

/// A sum may be off by share * (typical_size + |sum|).
struct SumError {
  double share, typical_size;
};

struct BoundsArguments {
  Coverage coverage;
  const double* acc;
  SumError error;
  const SumError* error_of_batch;  ///< Where the batches' sums differ in length, this takes the place of `error`.
  const double* acc2;              ///< It is null unless the problem is gated.
  const double* slack;             ///< Unless it is null, it has how far each sum may be off instead.
  Matrices operands[8];
  Matrices coordinates[kMaxAxes];  ///< Their offsets are the coordinates.
  double scalars[8];
  Type output_type;
  void* bounds;
};

/// Turns the bounds of a chain's intermediate into two operands. The sum of the true values, whichever they are,
/// differs from that of the `middles` by at most that of the `spreads` with the weights' magnitudes.
struct SpreadArguments {
  Coverage coverage;
  Matrices places;
  const void* bounds;
  double error;  ///< The second sum may be off by this share of its terms' magnitudes.
  double* middles;
  double* spreads;
};

struct MixtureBoundsArguments {
  Coverage coverage;
  Matrices weights;
  Index top;
  const int* row_of_entry;
  const double *middles, *spreads;  ///< The intervals of the routes' results, by row.
  Index pitch;
  Type type;
  Bounds<float>* bounds;
};

struct WrongElements {
  Word wrong;
  Word worst;  ///< The bits of the largest distance from the bounds, as a double.
  // The rest describe one element that is that far off.
  Word describers;
  MatrixIndex place;
  double found, low, high;
};

struct CompareArguments {
  Coverage coverage;
  Matrices output;
  const void* bounds;
  WrongElements* wrong_elements;
  double rtol, atol;     ///< They widen the bounds.
  bool describes_worst;  ///< It is set in a second pass, when the first has found `worst`.
};

constexpr int kIndexBits = 44;

/// How a custom kernel's tensor differs from what it should be.
struct Mismatch {
  Word wrong;
  Word unwritten;      ///< The wrong elements that are still poison.
  Word inverse_first;  ///< The complement of the first one's index.
  Word worst;          ///< How far the worst is off in the upper bits, and the complement of its index in the others.
  Word nans;
  double total;        ///< The sum of all the differences.
  Word changed_bytes;  ///< The changed bytes among those that it should have left alone.
};

struct ToleranceArguments {
  const void* found;
  Type type;
  int element_bytes;
  const void* expected;   ///< It has the same type, or f64 if there are spreads.
  const double* spreads;  ///< They come from the kernel `spread`, or are null.
  Index count;
  double rtol, atol;
  bool counts_nans;
  bool needs_finite_expectation;  ///< Where an infinity or NaN is expected, anything will do.
  Mismatch* mismatch;
};

struct ChangesArguments {
  const char* now;
  const char* before;
  Index bytes;
  Word* changed;
};

}  // namespace warptune::reference
