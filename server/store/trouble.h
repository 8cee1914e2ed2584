#pragma once

#include "warptune/error.h"

namespace warptune::server {

/// The disk is full or the file is locked. Nothing was written, and the same call may succeed later.
class StorageTrouble : public Error {
 public:
  using Error::Error;
};

}  // namespace warptune::server
