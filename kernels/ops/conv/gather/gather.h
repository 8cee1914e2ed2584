#pragma once

#include "kernels/family/own_family.h"

namespace warptune::kernels {

/// Lets a family that reads only dense images take a convolution that gathers. The pixels are first copied into the
/// workspace, as many images at a time as fit there.
OwnFamily with_gathering(const OwnFamily& dense);

}  // namespace warptune::kernels
