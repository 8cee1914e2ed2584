// How long a configuration of the Hopper main loop is likely to take. It only has to rank the good ones near the top.
#include "kernels/mainloop/sm90/cost.h"

#include <algorithm>
#include <cmath>

#include "kernels/mainloop/scheduler.h"
#include "kernels/mainloop/sm90/space.h"

namespace warptune::kernels {
namespace {

/// The time of two activities that overlap. This 8-norm is near the larger, and a little more when they are close.
double overlapped(double a, double b) {
  const double a2 = a * a, b2 = b * b;
  return std::sqrt(std::sqrt(std::sqrt(a2 * a2 * a2 * a2 + b2 * b2 * b2 * b2)));
}

/// Times are in clock cycles, unless their names end in `_us`.
class HopperCost {
 public:
  HopperCost(const HopperCostConstants& c, const Point& p)
      : c_(c),
        p_(p),
        load_(p),
        tile_n_(p.real("tile_n")),
        blocks_(p.real("clusters") * p.real("cluster")),
        on_sm_(std::ceil(blocks_ / p.real("sm_count"))),
        wgmmas_(p.real("tile_m") / 64 * (4 * p.real("slabs") - p.real("empty_slices")) * p.real("products")),
        from_l2_(p.real("all_left_bytes") / p.real("cluster_n") + p.real("all_right_bytes") / p.real("cluster_m")),
        leaves_room_(p["occupancy"] > p["blocks"]) {}

  [[nodiscard]] double total_us() const {
    const double clocks_per_us = c_.sustained_clock * p_.real("clock_mhz"),
                 bytes_per_us = c_.bytes_per_us_per_gb * p_.real("gb_per_s");
    const double storing = store(), stepping = step() * unmasked_share();
    const double multiplying =
        load_.steps * stepping + edge_delay(stepping) + load_.tiles * on_sm_ * p_.real("further_clocks");
    const double partials = p_.is("settle")
                                ? reduction_kernel()
                                : load_.partial_bytes / c_.partial_rate + c_.partial_trip_clocks * load_.partial_trips;
    const double hidden_stores = (load_.tiles - 1) * storing * on_sm_ / (1 + p_.real("pingpong"));
    const double busy = p_.is("pingpong") || on_sm_ > 1 ? overlapped(multiplying, hidden_stores) + storing
                                                        : multiplying + (load_.tiles - p_.real("settle")) * storing;
    // Busy tensor cores draw enough power to lower the clock.
    const double throttling = c_.power_throttle * blocks_ / p_.real("sm_count") * load_.steps * wgmmas_ * tile_n_ / 2;

    const double memory_us = traffic_bytes() / bytes_per_us * (leaves_room_ ? c_.shared_sm_traffic : 1) +
                             c_.exposed_stores * (storing + partials) / clocks_per_us;
    const double repack_us = p_.is("other_scratch_bytes") ? 2 + 3 * p_.real("other_scratch_bytes") / bytes_per_us : 0;
    const double start_us =
        (leaves_room_ ? c_.overlapped_launch_us : c_.launch_us) + c_.cluster_launch_us * std::log2(p_.real("cluster"));
    const double scheduling_us = p_.real("dynamic") * c_.dynamic_tile_us * load_.tiles;
    const double uneven_us = p_.real("dynamic") * c_.dynamic_tail_us;
    const double busy_us = std::max((busy + partials + throttling) / clocks_per_us, scheduling_us),
                 ratio = busy_us / memory_us;
    return (start_us + repack_us + uneven_us + overlapped(busy_us, memory_us)) *
           correction(1 / (1 + ratio * ratio * ratio * ratio));
  }

 private:
  /// A factor for the effects that counting bytes and clocks misses. `memory_bound` goes from 0, if the SMs are the
  /// limit, to 1.
  [[nodiscard]] double correction(double memory_bound) const {
    const bool left_is_larger = (p_["a_total_bytes"] > p_["b_total_bytes"]) != p_.is("swap");
    const bool reads_larger_again = p_[left_is_larger ? "column_tiles" : "row_tiles"] > 1 && !p_.is("walks_windows");
    const bool multicasts_smaller = (left_is_larger ? p_["cluster_m"] : p_["cluster_n"]) > 1;
    // Idle SMs save power. But if they are too few for the next kernel's blocks, memory is used badly.
    const double filled = std::min(blocks_ / p_.real("sm_count"), 1.0);
    const double idle = filled > 0.5 && !leaves_room_ ? 1 - filled : 0;
    const double if_memory_bound =
        c_.memory_bias + c_.memory_idle_sms * idle + c_.memory_second_block * (p_.real("blocks") - 1) +
        (multicasts_smaller ? c_.memory_multicasts_smaller : 0) +
        (reads_larger_again ? c_.memory_reads_larger_again : 0) +
        (p_["tile_m"] > p_["rows"] ? c_.memory_tall_tile : 0) + (p_["consumers"] == 1 ? c_.memory_one_consumer : 0) +
        c_.memory_dynamic * p_.real("dynamic");
    const double if_busy = c_.compute_bias + c_.compute_idle_sms * idle + c_.compute_stream * p_.real("stream") +
                           (p_["cluster"] > 1 ? c_.compute_cluster : 0);
    const double pipeline =
        c_.few_stages / p_.real("stages") + c_.large_stages * std::log(p_.real("stage_bytes") / 32768);
    return std::exp(std::lerp(if_busy, if_memory_bound, memory_bound) + pipeline);
  }

  /// A guess at the fraction of the busiest block's steps that a mask leaves. Only a dynamic schedule spreads the gain
  /// evenly.
  [[nodiscard]] double unmasked_share() const {
    if (!p_.is("masks_sums") || p_.is("shares") || p_["waves"] == 1) return 1;
    return std::max(p_.is("dynamic") ? 0.7 : 0.9, 1 / p_.real("steps"));
  }

  [[nodiscard]] double step() const {
    // A wgmma takes tile_n / 2 clocks, unless reading its operands at 128 bytes a clock takes longer.
    const double reading = p_.is("is_packed") ? 0 : (64 + tile_n_) / 4;
    const double on_tensor_cores = wgmmas_ * (std::max(tile_n_ / 2, reading) + c_.wgmma_issue_clocks);
    const double multiply =
        p_.is("is_packed") ? overlapped(on_tensor_cores, p_.real("unpack_clocks")) : on_tensor_cores;
    // A warpgroup that transposes pauses before each step, and only another one can fill the gap.
    const bool is_alone = (p_["consumers"] == 1 || p_.is("pingpong")) && on_sm_ == 1;
    const double pause = p_.is("transposes")
                             ? (c_.transpose_step_clocks + c_.transpose_wgmma_clocks * wgmmas_) * (is_alone ? 1 : 0.1)
                             : 0;
    // Blocks that leave room for the next kernel's may end up sharing an SM with each other.
    const double sharing = leaves_room_ && 2 * blocks_ > p_.real("sm_count") ? c_.shared_sm_multiply : on_sm_;
    const double pixel_bytes =
        p_.is("swap") ? p_.real("right_bytes") / p_.real("cluster_m") : p_.real("left_bytes") / p_.real("cluster_n");
    const double im2col = p_.is("walks_windows") ? on_sm_ * pixel_bytes / 128 * c_.im2col_pixel_clocks : 0;
    const double by_threads = p_.is("loads_by_threads") ? overlapped(p_.real("thread_clocks"),
                                                                     c_.thread_step_clocks / (4 - p_.real("consumers")))
                                                        : 0;
    const double feed = std::max({im2col, by_threads, on_sm_ * p_.real("stage_bytes") / c_.sm_load_rate,
                                  blocks_ * from_l2_ / c_.l2_rate, c_.load_latency_clocks / p_.real("stages"),
                                  c_.slab_clocks * p_.real("slabs") + c_.step_clocks});
    return overlapped(sharing * multiply + pause, feed) + on_sm_ * from_l2_ / c_.load_interference_rate;
  }

  /// TMA is slow to fill the rows of a box that lie past its tensor, and the last tile's block holds up the launch.
  [[nodiscard]] double edge_delay(double stepping) const {
    if (p_.is("trims_edges")) return 0;
    double missing = 0, absent = 0, share_of_tiles = 0;
    const auto add_side = [&](bool k_major, int64_t size, int64_t tile, int64_t loaded, int64_t along, int64_t peers) {
      const int64_t tiles = ceil_div(size, tile), past_end = tiles * loaded - size;
      if (!k_major || (past_end == 0 && tiles % along == 0)) return;
      const double own_rows = static_cast<double>(loaded) / static_cast<double>(peers);
      missing += std::min(static_cast<double>(past_end), own_rows);
      absent += tiles % along == 0 ? 0 : own_rows;  // A block that only fills up its cluster.
      share_of_tiles += 1 / static_cast<double>(tiles);
    };
    add_side(p_.is("left_k_major"), p_["rows"], p_["tile_m"], p_["left_rows"], p_["cluster_m"], p_["cluster_n"]);
    add_side(p_.is("right_k_major"), p_["columns"], p_["tile_n"], p_["right_rows"], p_["cluster_n"], p_["cluster_m"]);
    if (share_of_tiles == 0) return 0;
    const double feed =
        p_.real("stage_bytes") / c_.edge_load_rate +
        p_.real("slabs") * (c_.edge_row_clocks * std::min(missing, 42.0) + c_.absent_row_clocks * absent);
    const double steps = std::min(load_.steps, std::max(p_.real("steps"), load_.steps * share_of_tiles));
    return steps * (overlapped(stepping, feed) - stepping);
  }

  /// With `settle`, the partial sums are written to L2, and a second kernel reads them back.
  [[nodiscard]] double reduction_kernel() const {
    const double rows = std::min(p_.real("tile_m"), p_.real("rows")), tile = rows * tile_n_ * p_.real("sum_bytes");
    const double all = tile * p_.real("sharers") * p_.real("cluster") * (1 + p_.real("stream") / 2);
    return std::max(tile / c_.reduction_block_write_rate, all / c_.reduction_write_rate) +
           all / c_.reduction_read_rate + c_.reduction_launch_clocks +
           c_.reduction_round_clocks * std::ceil(p_.real("sharers") / p_.real("tail") / 16);
  }

  [[nodiscard]] double store() const {
    // If only the other orientation is staged, this one's stores fill a small part of each sector.
    const bool is_across = p_["store_path"] == 0 && p_["store_path_plain"] + p_["store_path_swapped"] > 0;
    const double writing = p_["store_path"] < 2
                               ? c_.scalar_store_clocks * (is_across && p_["output_bytes"] <= 2 ? 2 : 1)
                               : p_.real("output_bytes") / (p_.is("by_tma") ? c_.tma_store_rate : c_.vector_store_rate);
    const double per_element = writing + p_.real("formula_instructions") / c_.instructions_per_clock +
                               p_.real("epilogue_registers") / c_.operand_registers_per_clock;
    const bool by_one_warpgroup = p_.is("pingpong") || p_["consumers"] == 1;
    return c_.epilogue_clocks + std::min(p_.real("tile_m"), p_.real("rows")) * p_.real("stored_columns") * per_element *
                                    (by_one_warpgroup ? c_.one_warpgroup_epilogue : 1);
  }

  /// Loading an operand again costs a little even from L2, and more if stream-K's blocks read it too far apart in time.
  [[nodiscard]] double traffic_bytes() const {
    const double least = p_.real("traffic_bytes"), inputs = p_.real("a_total_bytes") + p_.real("b_total_bytes");
    const double loaded_again = std::max(0.0, blocks_ * load_.steps * from_l2_ - inputs);
    const bool misses = p_.is("stream") && 2 * inputs > p_.real("l2_bytes");
    const bool splits_lines = p_["store_path"] != 4 && p_["store_n"] * p_["output_bytes"] % 128 != 0;
    return least +
           loaded_again *
               (c_.reload_traffic + (misses ? c_.stream_miss_traffic * p_.real("tail") / p_.real("tiles") : 0)) +
           (splits_lines ? c_.split_line_traffic * std::max(0.0, least - inputs) : 0);
  }

  const HopperCostConstants& c_;
  const Point& p_;
  BlockLoad load_;
  double tile_n_;
  double blocks_;
  double on_sm_;
  double wgmmas_;   ///< The wgmma instructions of one step.
  double from_l2_;  ///< The bytes that a block loads in a step.
  bool leaves_room_;
};

}  // namespace

double predict_hopper_us_with(const HopperCostConstants& constants, const Point& point) {
  return HopperCost(constants, point).total_us() * point.real("work_percent") / 100;
}

double predict_hopper_us(const Point& point) {
  static constexpr HopperCostConstants kFitted;
  return predict_hopper_us_with(kFitted, point);
}

}  // namespace warptune::kernels
