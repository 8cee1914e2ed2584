// What the host passes to the bench's own kernels. Shared by host and device code.
//
// These kernels judge the candidates, so they share no code with them: a common mistake would pass unseen.
#pragma once

namespace warptune::reference {

using Index = long long;
using Word = unsigned long long;

/// The values of v1::DataType.
enum class Type { kF16 = 1, kBf16, kF32, kF64, kE4m3, kE5m2, kI8, kI32, kI64, kI16, kU8, kU16, kU32, kU64 };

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

struct FillArguments {
  void* data;
  Type type;
  Pattern pattern;
  Word seed;
  Index count;
  int axes;  ///< The finest first.
  Index extents[kMaxAxes];
  Index strides[kMaxAxes];
  Index table_rows;
  int scale_log2;  ///< Of normal floats.
};

struct ChecksumArguments {
  const void* data;  ///< Both are multiples of 16 bytes.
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

struct SettleArguments {
  const void* data;  ///< Read only to push everything else out of L2.
  Index bytes;
  const volatile unsigned* gate;
  unsigned ticket;
};

struct WatchArguments {
  unsigned long long* longest_gap_ns;
  unsigned long long duration_ns;
};

struct Place {
  Index batch, row, column;
};

/// One of the indices that a batch, a row or a column stands for.
struct Digit {
  Index extent;
  int window;  ///< It steps through the window of this number, counted from 1, or with 0 through memory.
  Index step;
};

/// In place of a window: the digit steps along a table's row.
constexpr int kAlongRow = -1;

/// With one, the offset is a place in `index`, which names a row of the data. A row that does not exist is zero.
struct Table {
  const int* index;
  int words;  ///< Of one number.
  Index rows, row_stride;
};

struct Run {
  int count;
  Digit digits[kMaxAxes];  ///< The finest first.
};

/// An axis along which the position is (start + steps) / divisor. Unless that is whole and inside, the element is zero.
struct Window {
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
  Run batch, row, column;
  Window windows[3];
  Table table;

  /// -1 for an element that is not in memory.
  [[nodiscard]] constexpr Index offset_of(Place at) const {
    Index offset = 0, in_row = 0, positions[3] = {};
    const auto walk = [&](const Run& run, Index rest) {
#ifdef __CUDA_ARCH__
#pragma unroll 1  // Unrolled, it takes seconds to compile, and every first search waits for that.
#endif
      for (int n = 0; n < run.count; ++n) {
        const Digit& digit = run.digits[n];
        const Index above = n + 1 == run.count ? 0 : quotient(rest, digit.extent);
        const Index moved = (rest - above * digit.extent) * digit.step;
        if (digit.window == 0) offset += moved;
        if (digit.window == kAlongRow) in_row += moved;
        for (int w = 0; w < 3; ++w) positions[w] += digit.window == w + 1 ? moved : 0;
        rest = above;
      }
    };
    walk(batch, at.batch);
    walk(row, at.row);
    walk(column, at.column);
    for (int w = 0; w < 3 && w < window_count; ++w) {
      const Window& window = windows[w];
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

/// The blocks that are checked. Their sums and their bounds lie block after block, each row-major.
struct Coverage {
  const Place* corners;
  Index rows, columns;  ///< Of the output.
  int block_rows, block_columns;
};

struct ProductArguments {
  Coverage coverage;
  Matrices a, b;
  Index depth;
  double* sums;
  bool takes_magnitudes;  ///< Of b.
};

struct PoisonArguments {
  Matrices output;
  Place extents;
  int element_bytes;
};

/// What an element may be. Two NaNs ask for NaN, and a NaN `low` alone allows anything.
template <class T>
struct alignas(2 * sizeof(T)) Bounds {
  T low, high;
};

constexpr bool needs_wide_bounds(Type type) { return type == Type::kF64 || type > Type::kI8; }

struct BoundsArguments {
  Coverage coverage;
  const double* sums;
  /// A sum may be off by error * (typical_size + |sum|).
  double error, typical_size;
  const double* second_sums;  ///< `acc2`, if there is one.
  const double* slack;        ///< If there is one, how far each sum may be off instead.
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
  double error;  ///< Of the second sum, as a share of its terms' magnitudes.
  double* middles;
  double* spreads;
};

struct Verdict {
  Word wrong;
  Word worst;  ///< The bits of the largest distance from the bounds, as a double.
  // An element that is so far off.
  Word describers;
  Place place;
  double found, low, high;
};

struct CompareArguments {
  Coverage coverage;
  Matrices output;
  const void* bounds;
  Verdict* verdict;
  double rtol, atol;     ///< They widen the bounds.
  bool describes_worst;  ///< For a second pass, when the first has found `worst`.
};

constexpr int kIndexBits = 44;

/// How a custom kernel's tensor differs from what it should be.
struct Mismatch {
  Word wrong;
  Word unwritten;      ///< Of the wrong elements, those that are still poison.
  Word inverse_first;  ///< The complement of the first one's index.
  Word worst;          ///< How far the worst is off in the upper bits, and the complement of its index in the others.
  Word nans;
  double total;        ///< Of all the differences.
  Word changed_bytes;  ///< That it should have left alone.
};

struct ToleranceArguments {
  const void* found;
  Type type;
  int element_bytes;
  const void* expected;   ///< Of the same type, or f64 if there are spreads.
  const double* spreads;  ///< As `spread` leaves them, or null.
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
