// What the host passes to the Hopper convolution. Shared by host and device code.
#pragma once

#include "kernels/mainloop/sm90/arguments.h"

namespace warptune::gpu {

struct Im2colArguments {
  Nest pixels;
  Nest terms;  ///< Splits a K step into its block of channels and its taps.
  u32 last_term;
  i32 lower[3];
  u32 stride[3];
  u32 dilation[3];
  u32 group_channels;

  // The filter is a batch of matrices, one for each tap. Groups follow each other along its rows or along K.
  i32 first_tap;
  i32 tap_steps[3];
  u32 group_rows;
  u32 group_steps;
};

struct HopperConvArguments : HopperArguments {
  Im2colArguments im2col;
};

}  // namespace warptune::gpu
