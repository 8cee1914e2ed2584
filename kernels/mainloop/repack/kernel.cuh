// Copies a batch of matrices with any strides into aligned rows. Each block copies one tile.
#pragma once

#include "kernels/mainloop/repack/arguments.h"
#include "kernels/ptx/grid.cuh"

namespace warptune::gpu {

/// T is an unsigned integer of the element's size. With kTransposes, neighbouring lanes read neighbouring rows.
template <class T, bool kTransposes>
void repack(const RepackArguments& args) {
  constexpr u32 kPerWord = 4 / sizeof(T), kPerVector = 16 / sizeof(T);
  constexpr u32 kLinesPerPass = kRepackThreads / kRepackTile, kPasses = kRepackTile / kLinesPerPass;
  __shared__ __align__(4) T tile[kRepackTile][kRepackTile + kPerWord];

  const u32 strip = args.column_tiles.divide(blockIdx.x);
  const u32 batch = args.row_tiles.divide(strip);
  const u32 first_row = (strip - batch * args.row_tiles.value) * kRepackTile;
  const u32 first_column = (blockIdx.x - strip * args.column_tiles.value) * kRepackTile;
  const u32 rows = args.rows - first_row, columns = args.columns - first_column;
  const auto corner = [&](const View& view) {
    return static_cast<T*>(view.data) + batch * view.batch_stride + first_row * view.row_stride +
           first_column * view.column_stride;
  };

  const u32 place = threadIdx.x % kRepackTile, first_line = threadIdx.x / kRepackTile;
  const i64 line_stride = kTransposes ? args.from.column_stride : args.from.row_stride;
  const i64 place_stride = kTransposes ? args.from.row_stride : args.from.column_stride;
  const u32 lines = place < (kTransposes ? rows : columns) ? (kTransposes ? columns : rows) : 0;
  const T* from = corner(args.from) + place * place_stride + first_line * line_stride;
  wait_for_previous_kernel();
  let_next_kernel_start();

  T values[kPasses];
#pragma unroll
  for (u32 pass = 0; pass < kPasses; ++pass, from += kLinesPerPass * line_stride) {
    values[pass] = first_line + pass * kLinesPerPass < lines ? *from : 0;
  }
#pragma unroll
  for (u32 pass = 0; pass < kPasses; ++pass) {
    const u32 line = first_line + pass * kLinesPerPass;
    (kTransposes ? tile[place][line] : tile[line][place]) = values[pass];
  }
  __syncthreads();

#pragma unroll
  for (u32 first = threadIdx.x * kPerVector; first < kRepackTile * kRepackTile; first += kRepackThreads * kPerVector) {
    const u32 row = first / kRepackTile, column = first % kRepackTile;
    const u32* words = reinterpret_cast<const u32*>(&tile[row][column]);
    if (row < rows && column < columns) {
      *reinterpret_cast<uint4*>(corner(args.to) + row * args.to.row_stride + column) = {words[0], words[1], words[2],
                                                                                        words[3]};
    }
  }
}

}  // namespace warptune::gpu
