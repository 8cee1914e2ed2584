// The empirical constants of the Hopper main loop's cost model. bench/fit_cost_model.cc fits them to recorded searches.
#pragma once

#include "kernels/family/space.h"

namespace warptune::kernels {

/// The values are least-squares fits to timed configurations on an H100 and an H200.
/// A name that ends in `_clocks` is in clock cycles, and one that ends in `_rate` is in bytes per clock cycle.
struct HopperCostConstants {
  // The device, and the launch as a whole.
  double sustained_clock = 0.886;    ///< The fraction of the nominal clock that the SMs keep under load.
  double power_throttle = 0.085;     ///< The further slowdown while the tensor cores of all SMs are busy.
  double bytes_per_us_per_gb = 951;  ///< Memory's bytes per microsecond, for each GB/s of its nominal bandwidth.
  double shared_sm_traffic = 1.07;   ///< A factor on memory time, if a block leaves room for the next kernel's.
  double exposed_stores = 0.82;      ///< The fraction of the last stores that does not overlap with memory time.
  double launch_us = 1.75;
  double overlapped_launch_us = 1.25;  ///< The launch's cost if the blocks leave room for the next kernel's.
  double cluster_launch_us = 0.13;     ///< This is added for each doubling of the cluster's size.
  double dynamic_tile_us = 0.8;        ///< The producer waits this long for each tile from the dynamic scheduler.
  double dynamic_tail_us = 1.3;        ///< Dynamically scheduled blocks end up to a tile apart.

  // One K step.
  double wgmma_issue_clocks = 2;
  double transpose_step_clocks = 150;
  double transpose_wgmma_clocks = 12;
  double shared_sm_multiply = 1.6;  ///< A factor on tensor-core time, if two of the launch's blocks may share an SM.
  double im2col_pixel_clocks = 3.2;
  double sm_load_rate = 73;
  double l2_rate = 9400;  ///< This limits all SMs together.
  double load_latency_clocks = 1800;
  double thread_step_clocks = 2900;     ///< A warpgroup that loads through its registers takes this long for a step.
  double step_clocks = 150;             ///< The producer's least time for a step.
  double slab_clocks = 80;              ///< This is added to it for each 128 bytes of K.
  double load_interference_rate = 490;  ///< Loads delay the multiplications even when they overlap with them.

  // A step of a tile that reaches past the end of its tensor.
  double edge_load_rate = 140;
  double edge_row_clocks = 7;      ///< TMA takes this long to fill a row with zeros.
  double absent_row_clocks = 0.7;  ///< The same for a row of a block that only fills up its cluster.

  // The split-K reduction, within the kernel or in a second one.
  double partial_rate = 36;
  double partial_trip_clocks = 480;
  double reduction_block_write_rate = 40;
  double reduction_write_rate = 3000;
  double reduction_read_rate = 4000;
  double reduction_launch_clocks = 2000;
  double reduction_round_clocks = 600;  ///< This is added for each 16 partial sums of an element.

  // The epilogue of one tile.
  double epilogue_clocks = 460;
  double scalar_store_clocks =
      0.087;  ///< The time for each element of an output that is not stored 16 bytes at a time.
  double tma_store_rate = 118;
  double vector_store_rate = 60;
  double instructions_per_clock = 140;
  double operand_registers_per_clock = 500;
  double one_warpgroup_epilogue = 1.5;  ///< A factor on the epilogue's time if a single warpgroup runs it.

  // Further memory traffic, as fractions of the bytes concerned.
  double reload_traffic = 0.12;       ///< This applies to operands that are loaded again from L2.
  double stream_miss_traffic = 0.23;  ///< This applies to those that stream-K loads again after they have left L2.
  double split_line_traffic = 0.16;   ///< This applies to outputs whose tiles do not end on cache lines.

  // Corrections to the logarithm of the time, for launches that are limited by memory.
  double memory_bias = -0.104;
  double memory_idle_sms = 0.48;
  double memory_second_block = 0.044;
  double memory_multicasts_smaller = 0.062;
  double memory_reads_larger_again = 0.033;
  double memory_tall_tile = 0.034;
  double memory_one_consumer = -0.02;
  double memory_dynamic = -0.05;

  // Corrections to the logarithm of the time, for launches that are limited by the SMs.
  double compute_bias = -0.092;
  double compute_idle_sms = -0.33;
  double compute_stream = 0.039;
  double compute_cluster = 0.012;

  // Corrections to the logarithm of every time.
  double few_stages = 0.2;
  double large_stages = -0.025;
};

/// What predict_hopper_us() would return with other constants.
double predict_hopper_us_with(const HopperCostConstants& constants, const Point& point);

}  // namespace warptune::kernels
