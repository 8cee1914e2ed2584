// gRPC's threads and sockets do not survive a fork, so a child must neither call it nor tear it down.
#pragma once

#include <unistd.h>

#include <atomic>

#include "core/base/fail.h"

namespace warptune::client {

/// The process that made the first RPC, or 0 if none has.
inline std::atomic<pid_t> grpc_owner{0};

inline bool grpc_is_inherited() {
  const pid_t owner = grpc_owner.load();
  return owner != 0 && owner != getpid();
}

/// Call this before every use of gRPC. It throws in a child that inherited gRPC from its parent.
inline void claim_grpc() {
  pid_t none = 0;
  grpc_owner.compare_exchange_strong(none, getpid());
  if (!grpc_is_inherited()) return;
  fail(Code::kFailedPrecondition,
       "this process was forked after its parent had called a server, and cannot call one itself; prepare its problems "
       "before the fork, or start it with spawn");
}

}  // namespace warptune::client
