#include "core/launch/shared_memory.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <memory>
#include <random>

#include "core/base/fail.h"

namespace warptune::launch {
namespace {

constexpr size_t kNonceBytes = 16;
constexpr size_t kElementsOffset = 256;

[[noreturn]] void fail_to_reach(std::string_view cause) {
  fail(Code::kFailedPrecondition, "the client's GPU memory is out of reach ({}); send the data as artifacts", cause);
}

}  // namespace

SharedCopy::SharedCopy(const void* address, size_t bytes, CUstream stream) {
  int ordinal = 0;
  const auto from = std::bit_cast<CUdeviceptr>(address);
  WARPTUNE_CUDA(cuPointerGetAttribute, &ordinal, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, from);
  const ContextScope context(ordinal);
  std::string nonce(kNonceBytes, '\0');
  std::random_device random;
  std::ranges::generate(nonce, [&] { return static_cast<char>(random()); });

  WARPTUNE_CUDA(cuMemAlloc, &memory_, kElementsOffset + bytes);
  try {
    CUipcMemHandle handle;
    WARPTUNE_CUDA(cuIpcGetMemHandle, &handle, memory_);
    WARPTUNE_CUDA(cuMemcpyHtoDAsync, memory_, nonce.data(), nonce.size(), stream);
    WARPTUNE_CUDA(cuMemcpyDtoDAsync, memory_ + kElementsOffset, from, bytes, stream);
    WARPTUNE_CUDA(cuStreamSynchronize, stream);
    description_.set_handle(&handle, sizeof handle);
  } catch (const Error&) {
    WARPTUNE_DRIVER(cuMemFree)(memory_);
    throw;
  }
  description_.set_nonce(nonce);
  description_.set_bytes(static_cast<int64_t>(bytes));
}

SharedCopy::~SharedCopy() { WARPTUNE_DRIVER(cuMemFree)(memory_); }

void read_shared_copy(const v1::Kernel::Data::Shared& shared, void* to, CUstream stream) {
  CUipcMemHandle handle;
  if (shared.handle().size() != sizeof handle || shared.nonce().size() != kNonceBytes || shared.bytes() < 0)
    fail(Code::kInvalidArgument, "the description of shared memory is malformed");
  std::memcpy(&handle, shared.handle().data(), sizeof handle);
  CUdeviceptr memory = 0;
  if (const CUresult result = WARPTUNE_DRIVER(cuIpcOpenMemHandle)(&memory, handle, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS))
    fail_to_reach(DriverError(result, "cuIpcOpenMemHandle").what());
  const auto close = [](const CUdeviceptr* mapped) { WARPTUNE_DRIVER(cuIpcCloseMemHandle)(*mapped); };
  const std::unique_ptr<CUdeviceptr, decltype(close)> mapping(&memory, close);

  std::string nonce(kNonceBytes, '\0');
  size_t mapped_bytes = 0;
  WARPTUNE_CUDA(cuMemGetAddressRange, nullptr, &mapped_bytes, memory);
  WARPTUNE_CUDA(cuMemcpyDtoH, nonce.data(), memory, nonce.size());
  if (nonce != shared.nonce() || mapped_bytes < kElementsOffset + shared.bytes()) fail_to_reach("it holds other data");
  WARPTUNE_CUDA(cuMemcpyDtoDAsync, std::bit_cast<CUdeviceptr>(to), memory + kElementsOffset, shared.bytes(), stream);
  WARPTUNE_CUDA(cuStreamSynchronize, stream);
}

}  // namespace warptune::launch
