// The reference product in f64, and the comparison of an output with its bounds.
#pragma once

#include "tuner/check/device/numbers.cuh"

namespace warptune::reference {

constexpr int kDepth = 16;
using OperandTile = double[kDepth][kBlock + 1];

/// tile[k][r] = matrices[batch, first.row + r, first.column + k], or zero outside `rows` by `depth`.
inline void load_tile(OperandTile& tile, const Matrices& matrices, MatrixIndex first, Index rows, Index depth,
                      bool magnitudes) {
  const bool along_k = matrices.column.loops[0].step == 1;
#pragma unroll 2
  for (int item = threadIdx.x; item < kDepth * kBlock; item += kThreads) {
    const int r = along_k ? item / kDepth : item % kBlock, k = along_k ? item % kDepth : item / kBlock;
    const MatrixIndex at{first.batch, first.row + r, first.column + k};
    const double value = at.row < rows && at.column < depth ? load(matrices, at) : 0;
    tile[k][r] = magnitudes ? fabs(value) : value;
  }
}

/// `b` is given transposed, so that K runs along the columns of both. A thread sums 4 by 4 elements, 16 apart.
/// Several blocks may share a block of the output, and each adds its part of the sums to it.
extern "C" __global__ __launch_bounds__(kThreads, 3) void product(const __grid_constant__ ProductArguments args) {
  __shared__ OperandTile a, b;
  const Coverage& coverage = args.coverage;
  const MatrixIndex corner = coverage.corners[blockIdx.x / args.parts];
  const int first_row = threadIdx.x / 16, first_column = threadIdx.x % 16;
  double acc[16] = {};
  for (Index first = blockIdx.x % args.parts * kDepth; first < args.depth; first += args.parts * kDepth) {
    load_tile(a, args.a, {corner.batch, corner.row, first}, coverage.rows, args.depth, false);
    load_tile(b, args.b, {corner.batch, corner.column, first}, coverage.columns, args.depth, args.takes_magnitudes);
    __syncthreads();
#pragma unroll 4
    for (int k = 0; k < kDepth; ++k) {
#pragma unroll
      for (int e = 0; e < 16; ++e) acc[e] += a[k][first_row + e / 4 * 16] * b[k][first_column + e % 4 * 16];
    }
    __syncthreads();
  }
  double* block = args.acc + Index{blockIdx.x / args.parts} * coverage.block_rows * coverage.block_columns;
#pragma unroll
  for (int e = 0; e < 16; ++e) {
    const int row = first_row + e / 4 * 16, column = first_column + e % 4 * 16;
    if (row >= coverage.block_rows || column >= coverage.block_columns) continue;
    double* sum = block + row * coverage.block_columns + column;
    if (args.adds) {
      atomicAdd(sum, acc[e]);
    } else {
      *sum = acc[e];
    }
  }
}

inline Bounds<double> bounds_at(const void* all, Type type, Index slot) {
  if (needs_wide_bounds(type)) return static_cast<const Bounds<double>*>(all)[slot];
  const Bounds<float> bounds = static_cast<const Bounds<float>*>(all)[slot];
  return {bounds.low, bounds.high};
}

/// A NaN among the middles makes a sum NaN for certain. One among the spreads lets it be anything.
extern "C" __global__ void spread(const __grid_constant__ SpreadArguments args) {
  for_own_elements(args.coverage, [&](MatrixIndex at, Index slot) {
    const auto [low, high] = bounds_at(args.bounds, args.places.type, slot);
    const Index offset = args.places.offset_of(at);
    args.middles[offset] = low / 2 + high / 2;
    args.spreads[offset] = isnan(high) ? 0 : high / 2 - low / 2 + args.error * (fabs(low) / 2 + fabs(high) / 2);
  });
}

extern "C" __global__ __launch_bounds__(kThreads, 5) void compare(const __grid_constant__ CompareArguments args) {
  for_own_elements(args.coverage, [&](MatrixIndex at, Index slot) {
    const auto [low, high] = bounds_at(args.bounds, args.output.type, slot);
    if (args.output.table.words > 0 && args.output.offset_of(at) < 0) return;
    const double found = load(args.output, at);
    if (isnan(low) ? !isnan(high) || isnan(found) : low <= found && found <= high) return;
    if (fmax(low - found, found - high) <= args.atol + args.rtol * fmin(fabs(low), fabs(high)) &&
        isfinite(low + high + found))
      return;
    WrongElements& wrong_elements = *args.wrong_elements;
    const double distance = isnan(found + low) ? infinity() : fmax(low - found, found - high);
    const Word bits = __double_as_longlong(distance);
    if (!args.describes_worst) {
      atomicAdd(&wrong_elements.wrong, 1);
      if (bits > wrong_elements.worst) atomicMax(&wrong_elements.worst, bits);
      return;
    }
    if (bits != wrong_elements.worst || atomicAdd(&wrong_elements.describers, 1) > 0) return;
    wrong_elements.place = at;
    wrong_elements.found = found;
    wrong_elements.low = low;
    wrong_elements.high = high;
  });
}

}  // namespace warptune::reference
