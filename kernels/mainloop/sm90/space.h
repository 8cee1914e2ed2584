// The search space and the cost model of the Hopper main loop.
#pragma once

#include "kernels/family/own_family.h"

namespace warptune::kernels {

/// Where the kernels of two products differ, as expressions of the space.
struct HopperVariant {
  std::string_view products = "1";                      ///< The products that are accumulated side by side.
  std::string_view held_columns = "products * tile_n";  ///< The most f32 columns in a consumer's registers.
  std::string_view store_n = "tile_n";                  ///< The columns that are stored at a time.
  std::string_view stored_columns = "tile_n";           ///< The columns that are stored for one tile.
  std::string_view least_stage_bytes = "0";
  std::string_view further_clocks = "0";    ///< Further clocks of the tensor cores for each tile.
  std::string_view walks_windows = "0";     ///< TMA's im2col mode, which is slower, loads one operand.
  std::string_view trims_edges = "0";       ///< No row past the end of an operand is loaded.
  std::string_view loads_by_threads = "0";  ///< The warpgroups that do not multiply load operands through registers.
  std::string_view thread_clocks = "0";     ///< The clocks that they take for one K step.
  std::string_view columns_multiple = "0";  ///< A tile's columns of the output must divide this.
  std::string_view is_packed = "0";  ///< The left operand is packed weights, which the consumers unpack in registers.
  std::string_view packed_bytes = "0";       ///< A tile of those.
  std::string_view operand_registers = "0";  ///< What unpacking takes.
  std::string_view unpack_clocks = "0";      ///< Its time for one K step.
};

/// Adds to a space that may have facts and requirements of its own.
Space hopper_space(Space space = {}, const HopperVariant& variant = {});
double predict_hopper_us(const Point& point);

}  // namespace warptune::kernels
