// The reference of grouped products, and of a mixture's weighted sum.
#pragma once

#include "tuner/check/device/packed.cuh"
#include "tuner/check/device/product.cuh"

namespace warptune::reference {

inline Index group_end(const GroupedProductArguments& args, Index expert, Index length) {
  return expert < 0 ? 0 : min(max(static_cast<Index>(load(args.ends, {0, 0, expert})), Index{0}), length);
}

inline double expert_weight(const GroupedProductArguments& args, Index expert, Index column, Index term) {
  const Packing& packing = args.packing;
  if (packing.panel_bytes == 0) return load(args.b, {expert, column, term});
  const Index output = args.is_transposed ? term : column, input = args.is_transposed ? column : term;
  const auto* panel = static_cast<const unsigned char*>(args.b.data) + expert * args.expert_bytes +
                      output / 16 * args.strip_bytes + input / 128 * packing.panel_bytes;
  return round_to(args.rounding, weight_at(panel, packing, output % 16, input % 128));
}

/// tile[k][r] = value(r, k) for the first `rows` and `terms`, and otherwise zero.
template <class Value>
void fill_tile(OperandTile& tile, bool along_k, Index rows, Index terms, Value value) {
#pragma unroll 1
  for (int item = threadIdx.x; item < kDepth * kBlock; item += kThreads) {
    const int r = along_k ? item / kDepth : item % kBlock, k = along_k ? item % kDepth : item / kBlock;
    tile[k][r] = r < rows && k < terms ? value(r, k) : 0;
  }
}

/// Adds to `acc`. Each block of the output has `parts` blocks of threads, which divide the terms among themselves.
extern "C" __global__ __launch_bounds__(kThreads,
                                        2) void grouped_product(const __grid_constant__ GroupedProductArguments args) {
  __shared__ OperandTile a, b;
  const Coverage& coverage = args.coverage;
  const MatrixIndex corner = coverage.corners[blockIdx.x / args.parts];
  const int part = blockIdx.x % args.parts, own_row = threadIdx.x / 16, own_column = threadIdx.x % 16;
  const Index length = args.along_k ? args.depth : coverage.rows;
  const auto as_term = [&](double value) {
    return args.power == 0 ? value : args.power == 1 ? fabs(value) : value * value;
  };
  double* block = args.acc + Index{blockIdx.x / args.parts} * coverage.block_rows * coverage.block_columns;

  for (Index expert = corner.batch; expert < (args.along_k ? corner.batch + 1 : args.experts); ++expert) {
    const Index start = group_end(args, expert - 1, length), end = group_end(args, expert, length);
    const Index first_row = args.along_k ? corner.row : max(start, corner.row);
    const Index end_row = min(args.along_k ? coverage.rows : end, corner.row + kBlock);
    if (first_row >= corner.row + kBlock) break;
    if (first_row >= end_row) continue;

    const Index end_term = args.along_k ? end : args.depth;
    double acc[16] = {};
    for (Index first = (args.along_k ? start : 0) + part * kDepth; first < end_term; first += args.parts * kDepth) {
      fill_tile(a, args.a.column.loops[0].step == 1, end_row - first_row, end_term - first,
                [&](int r, int k) { return as_term(load(args.a, {0, first_row + r, first + k})); });
      fill_tile(b, args.b.row.loops[0].step != 1, coverage.columns - corner.column, end_term - first,
                [&](int r, int k) { return as_term(expert_weight(args, expert, corner.column + r, first + k)); });
      __syncthreads();
#pragma unroll 4
      for (int k = 0; k < kDepth; ++k) {
#pragma unroll
        for (int e = 0; e < 16; ++e) acc[e] += a[k][own_row + e / 4 * 16] * b[k][own_column + e % 4 * 16];
      }
      __syncthreads();
    }

    const double scale = args.scale.data == nullptr ? 1 : as_term(load(args.scale, {expert, 0, 0}));
#pragma unroll 1
    for (int e = 0; e < 16; ++e) {
      const Index row = first_row + own_row + e / 4 * 16, column = corner.column + own_column + e % 4 * 16;
      if (row >= end_row || column >= coverage.columns) continue;
      const bool adds_bias = args.bias.data != nullptr && args.power == 0 && part == 0;
      atomicAdd(block + (row - corner.row) * coverage.block_columns + column - corner.column,
                acc[e] * scale + (adds_bias ? load(args.bias, {expert, column, 0}) : 0));
    }
  }
}

/// Rounding to e4m3 moves a value by at most a sixteenth, or by half the smallest step at its group's scale.
extern "C" __global__ void allow_for_rounding(const RoundingSpreadArguments args) {
  const Index groups = (args.columns + 127) / 128;
  for (Index item = first_item(); item < args.rows * groups; item += item_stride()) {
    const Index first = item / groups * args.pitch + item % groups * 128;
    const Index end = first + min(Index{128}, args.columns - item % groups * 128);
    double largest = 1e-4;
    for (Index at = first; at < end; ++at) largest = fmax(largest, fabs(args.middles[at]) + args.spreads[at]);
    for (Index at = first; at < end; ++at)
      args.spreads[at] += (fabs(args.middles[at]) + args.spreads[at]) / 16 + largest / 448 * 0x1p-10;
  }
}

/// Turns a sum of squared errors into a bound that independent errors pass only at seven deviations.
extern "C" __global__ void bound_by_deviations(const DeviationArguments args) {
  for (Index item = first_item(); item < args.count; item += item_stride()) args.sums[item] = 4 * sqrt(args.sums[item]);
}

/// The bounds of a mixture's output, from those of each route's result.
extern "C" __global__ void mixture_bounds(const __grid_constant__ MixtureBoundsArguments args) {
  for_own_elements(args.coverage, [&](MatrixIndex at, Index slot) {
    double middle = 0, spread = 0;
    for (Index route = 0; route < args.top; ++route) {
      const Index row = args.row_of_entry[at.row * args.top + route];
      if (row < 0) continue;
      const double weight = load(args.weights, {0, at.row, route}), result = args.middles[row * args.pitch + at.column];
      middle += weight * result;
      spread += fabs(weight) * (args.spreads[row * args.pitch + at.column] + 0x1p-22 * args.top * fabs(result));
    }
    const float low = round_to(args.type, middle - spread), high = round_to(args.type, middle + spread);
    // Where a result may overflow, a NaN `low` allows anything.
    args.bounds[slot] = isfinite(middle + spread) ? Bounds<float>{low, high} : Bounds<float>{nanf(""), 0};
  });
}

}  // namespace warptune::reference
